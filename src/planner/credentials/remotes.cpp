#include "planner/credentials/remotes.h"

#include <algorithm>

#include "plan/state_paths.h"
#include "settings/values.h"

namespace hutch::planner {
namespace {

// The use counts too: a command could turn a remote that is only fetched into one that takes pushes.
std::string record_line(const git::Remote& remote) { return (remote.is_for_push ? "push " : "fetch ") + remote.url; }

bool is_untouched_so_far(const Site& site, const std::string& file) {
  const Resolved place = site.files.resolve(file);
  return !site.was_writable(place.path) &&
         std::ranges::none_of(place.links, [&](const sys::Link& link) { return site.was_writable(link.path); });
}

// Not the current branch's, which the command chooses.
std::string usual_remote(const git::Config& config, const std::vector<git::Remote>& remotes) {
  if (const auto* chosen = config.find("remote.pushdefault")) return chosen->value;
  Strings names;
  for (const auto& remote : remotes) {
    if (remote.is_for_push && !sys::contains(names, remote.name)) names.push_back(remote.name);
  }
  return names.size() == 1 ? names[0] : "origin";
}

// By the user's own rules alone: with one in the repository, any spelling could lead to a confirmed remote.
Strings spellings_of(const std::vector<git::Remote>& confirmed, const Strings& urls,
                     std::vector<git::Config::Item> rules) {
  std::erase_if(rules, [](const auto& item) { return !item.key.starts_with("url."); });
  for (const auto& url : urls) rules.push_back({.key = "remote.any.url", .value = url});
  Strings spellings;
  for (const auto& remote : git::remotes_in(rules)) {
    if (!remote.is_for_push &&
        std::ranges::count(confirmed, settings::without_url_logins(remote.url), &git::Remote::url) > 0)
      spellings.push_back(remote.spelled);
  }
  return spellings;
}

}  // namespace

ProjectRemotes find_remotes(const Site& site, const Checkout& checkout) {
  if (!checkout.repository) return {};
  const Path common = site.files.resolve(checkout.repository->common).path;
  const git::UserFiles user = git_user_files(site);
  git::Config config(site.files, user, checkout.repository->directory);
  config.read_user_files();
  git::Config own(site.files, user, checkout.repository->common);
  own.read_repository_files();
  config.remote_urls = git::remote_urls_in(own.items);
  std::erase_if(config.items, [&](const auto& item) { return !config.holds(item); });
  std::vector<git::Config::Item> users_items = config.items;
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
  for (auto& line : known) line = settings::without_url_logins(line);
  std::vector<git::Remote> remotes = git::remotes_in(config.items);
  result.usual_name = usual_remote(config, remotes);
  // A command can remove a remote, and give its name to another.
  const bool goes_by_name = is_fresh || config.find("remote.pushdefault") != nullptr ||
                            std::ranges::none_of(known, [](const auto& line) { return line.starts_with("usual "); });
  for (auto& remote : remotes) {
    remote.url_with_login = std::exchange(remote.url, settings::without_url_logins(remote.url));
    remote.spelled = settings::without_url_logins(remote.spelled);
    const auto url = git::parse_url(remote.url);
    if (!url || url->has_password) continue;
    const bool is_usual =
        remote.name == result.usual_name && (goes_by_name || sys::contains(known, "usual " + remote.url));
    if (remote.is_for_push && (is_usual || sys::contains(known, "named " + remote.url)))
      result.push_urls.push_back(remote.url);
    (is_fresh || sys::contains(known, record_line(remote)) ? result.confirmed : result.unconfirmed)
        .push_back(std::move(remote));
  }
  result.spelled_urls = spellings_of(result.confirmed, config.remote_urls, std::move(users_items));
  return result;
}

std::string with_remotes(std::string record, const std::vector<git::Remote>& remotes, const std::string& usual_name,
                         bool names_them) {
  const auto add = [&](const std::string& line) {
    if (!sys::contains(sys::split(record, '\n'), line)) record += line + '\n';
  };
  for (const auto& remote : remotes) {
    add(record_line(remote));
    if (remote.is_for_push && remote.name == usual_name) add("usual " + remote.url);
    if (remote.is_for_push && names_them) add("named " + remote.url);
  }
  return record;
}

std::vector<plan::Memo> plan_first_remotes(const Site& site, const Checkout& checkout) {
  if (!checkout.repository || site.was_writable(site.project)) return {};
  const ProjectRemotes remotes = find_remotes(site, checkout);
  if (remotes.confirmed.empty()) return {};
  const std::string known = site.files.read(remotes.record, sys::mebibyte).value_or("");
  // Even if no remote is the usual one, that must be settled now.
  return {
      {remotes.record, with_remotes(known + (known.empty() ? "usual \n" : ""), remotes.confirmed, remotes.usual_name)}};
}

void note_unconfirmed(const ProjectRemotes& remotes, bool with_pushes, Notes& notes) {
  for (const auto& remote : remotes.unconfirmed) {
    if (remote.is_for_push && !with_pushes) continue;
    if (remote.is_for_push && remote.name != remotes.usual_name) continue;
    const std::string url = sys::shell_word(remote.url);
    const std::string fix =
        remote.name == remotes.usual_name
            ? "if it is yours: hutch confirm " + url
            : sys::format("to fetch it: hutch confirm --fetch {0}; to push too: hutch confirm {0}", url);
    notes.add_danger(sys::format("the remote {} gets no credentials, since a sandboxed command could have set it; {}",
                                 sys::shell_word(remote.name), fix));
  }
}

}  // namespace hutch::planner
