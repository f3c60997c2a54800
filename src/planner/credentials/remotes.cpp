#include "planner/credentials/remotes.h"

#include <algorithm>

#include "plan/state_paths.h"

namespace hutch::planner {
namespace {

// The use counts too: a command could turn a remote that is only fetched into one that takes pushes.
std::string record_line(const git::Remote& remote) { return (remote.is_for_push ? "push " : "fetch ") + remote.url; }

bool is_untouched_so_far(const Site& site, const std::string& file) {
  const Resolved place = site.files.resolve(file);
  return !site.was_writable(place.path) &&
         std::ranges::none_of(place.links, [&](const sys::Link& link) { return site.was_writable(link.path); });
}

}  // namespace

ProjectRemotes find_remotes(const Site& site, const Checkout& checkout) {
  if (!checkout.repository) return {};
  const Path common = site.files.resolve(checkout.repository->common).path;
  const git::UserFiles user = git_user_files(site.caller);
  git::Config config(site.files, user, checkout.repository->directory);
  config.read_user_files();
  git::Config own(site.files, user, checkout.repository->common);
  own.read_repository_files();
  std::ranges::move(own.items, std::back_inserter(config.items));

  // A command that could write the work tree could have put another repository in this one's place.
  const bool is_fresh = !site.was_writable(site.project) && std::ranges::all_of(config.items, [&](const auto& item) {
    return !sys::is_one_of(git::KeyParts(item.key).section, {"remote", "url", "submodule"}) ||
           is_untouched_so_far(site, item.file);
  });
  ProjectRemotes result{.record = plan::remotes_record(site.state_directory, site.project)};
  Strings known = sys::split(site.files.read(result.record, sys::mebibyte).value_or(""), '\n');
  if (const Path main = common.parent(); main != site.project && !site.was_writable(site.project)) {
    // A new worktree starts with what is known of its main one.
    const auto inherited = site.files.read(plan::remotes_record(site.state_directory, main), sys::mebibyte);
    std::ranges::move(sys::split(inherited.value_or(""), '\n'), std::back_inserter(known));
  }
  for (auto& remote : git::remotes_in(config.items)) {
    const auto url = git::parse_url(remote.url);
    if (!url || url->has_password) continue;
    (is_fresh || sys::contains(known, record_line(remote)) ? result.confirmed : result.unconfirmed)
        .push_back(std::move(remote));
  }
  return result;
}

std::string with_remotes(std::string record, const std::vector<git::Remote>& remotes) {
  for (const auto& remote : remotes) {
    if (!sys::contains(sys::split(record, '\n'), record_line(remote))) record += record_line(remote) + '\n';
  }
  return record;
}

plan::FirstRemotes plan_first_remotes(const Site& site, const Checkout& checkout) {
  if (!checkout.repository || site.was_writable(site.project)) return {};
  const ProjectRemotes remotes = find_remotes(site, checkout);
  if (remotes.confirmed.empty()) return {};
  return {remotes.record, with_remotes(site.files.read(remotes.record, sys::mebibyte).value_or(""), remotes.confirmed)};
}

void note_unconfirmed(const ProjectRemotes& remotes, bool with_pushes, Notes& notes) {
  for (const auto& remote : remotes.unconfirmed) {
    if (remote.is_for_push && !with_pushes) continue;
    notes.warnings.push_back(
        sys::format("the remote {} gets no credentials, since a sandboxed command could have set it; if it is yours: "
                    "hutch confirm {}",
                    sys::shell_word(remote.name), sys::shell_word(remote.url)));
  }
}

}  // namespace hutch::planner
