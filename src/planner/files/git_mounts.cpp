#include "planner/files/git_mounts.h"

#include <algorithm>

#include "planner/files/masks.h"

namespace hutch::planner {
namespace {

bool is_for_git_alone(const Path& config, const Restrictions& restrictions) {
  const auto is_another_rule = [&](const Restrictions::Target& target) {
    return config.is_within(target.path) && (target.path != config || target.origin.kind != Origin::Kind::hutch);
  };
  return std::ranges::none_of(restrictions.read_only, is_another_rule);
}

}  // namespace

std::vector<plan::GitConfig> add_config_copies(Steps& steps, const GitProtections& git, const Site& site,
                                               const Layout& granted, const Restrictions& restrictions,
                                               const sys::Paths& unmasked, bool by_link) {
  const Origin origin = Origin::hutch("git protection");
  const Path folder("/run/hutch/git");
  const auto hides_folder = [&](const Restrictions::Target& target) { return folder.is_within(target.path); };
  by_link &=
      granted.cover(folder).kind == MountStep::Kind::tmpfs && std::ranges::none_of(restrictions.hidden, hides_folder);

  std::vector<plan::GitConfig> copies;
  for (const auto& spelled : git.configs) {
    const Resolved original = site.files.resolve(spelled);
    const auto step = std::ranges::find(steps, original.path, &MountStep::target);
    const bool is_drafted = step != steps.end() && step->purpose == Purpose::mask && granted.is_drafted(original.path);
    if (!original.is_file() || !original.links.empty() || step == steps.end() ||
        (step->kind != MountStep::Kind::rebind && step->purpose != Purpose::mask) || !step->source.empty() ||
        !(is_drafted ? by_link : granted.can_write_host(original.path)) ||
        !is_for_git_alone(original.path, restrictions))
      continue;
    auto text = site.files.read(original.path, plan::GitConfig::max_bytes / 2);
    if (!text || text->find('\0') != std::string::npos) continue;
    const bool is_masked = std::ranges::count(unmasked, original.path) == 0;
    if (is_masked) text = masked_text(site, original.path, *text, settings::Format::git_config).content.value_or("");
    const Path copy = by_link ? folder / sys::format("config{}", copies.size()) : original.path;
    *step = {.kind = by_link ? MountStep::Kind::link_cover : MountStep::Kind::copy,
             .target = original.path,
             .mode = S_IFREG | 0644,
             .content = by_link ? copy.text() : *text,
             .purpose = Purpose::copy,
             .origin = origin};
    if (by_link) insert_step(steps, generated_step(copy, *text, origin));
    const auto outer = git.outer_settings.find(git::common_directory_of(site.files, original.path.parent()));
    copies.push_back({original.path, copy, std::move(*text),
                      outer == git.outer_settings.end() ? git::Values{} : outer->second, is_masked, is_drafted});
  }
  if (!by_link || copies.empty()) return copies;
  insert_step(steps, {.kind = MountStep::Kind::tmpfs,
                      .target = folder,
                      .size = (3 + copies.size()) * plan::GitConfig::max_bytes,
                      .purpose = Purpose::temporary,
                      .origin = origin});
  return copies;
}

plan::GitHelp plan_git_help(Steps& steps, const Site& site, const Checkout& checkout, const GitProtections& git,
                            const Layout& granted) {
  if (!checkout.repository || !(granted.can_write_host(site.project) || granted.is_drafted(site.project))) return {};
  plan::GitHelp help;
  // Only one that hutch's own rule has pinned.
  std::ranges::copy_if(git.removable, std::back_inserter(help.removable), [&](const auto& removable) {
    const auto step = std::ranges::find(steps, removable.directory, &MountStep::target);
    return step != steps.end() && step->purpose == Purpose::pin && std::ranges::all_of(steps, [&](const auto& inner) {
             return !inner.target.is_within(removable.directory) || inner.origin.kind == Origin::Kind::hutch ||
                    inner.is_loose;
           });
  });
  for (auto& step : steps) {
    if (!step.target.is_within(site.project) || step.target == site.project || !step.read_only ||
        step.origin.kind == Origin::Kind::hutch)
      continue;
    const std::string relative = sys::relative_path(step.target, site.project);
    if (sys::contains(sys::split(relative, '/'), ".git")) continue;
    if (step.purpose == Purpose::protect || step.purpose == Purpose::path) help.read_only.push_back(step.target);
    if (step.kind != MountStep::Kind::hide || !S_ISREG(step.mode)) continue;
    const auto entry = site.readings->readers.ask(ipc::FindTracked{checkout.repository->directory / "index", relative});
    if (!S_ISREG(entry.mode)) continue;
    step.size = entry.size;
    step.mode |= entry.mode & S_IXUSR;
    help.hidden.push_back(step.target);
  }
  return help;
}

void defer_mounts(Steps& steps, plan::Holding& holding, const Site& site) {
  std::erase_if(holding.placeholders, [&](const plan::Placeholder& placeholder) {
    const auto step = std::ranges::find(steps, placeholder.path, &MountStep::target);
    step->deferred = step->kind == MountStep::Kind::bind && site.files.inspect(step->target).error == ENOENT;
    return step->deferred;
  });
}

void cover_fetch_head(Steps& steps, plan::Holding& holding, const Site& site, const Path& git_directory,
                      bool has_remotes) {
  const Path file = git_directory / "FETCH_HEAD";
  const sys::Node& node = site.files.inspect(file);
  const auto is_in_the_way = [&](const MountStep& step) {
    return file.is_within(step.target) && step.target.is_within(git_directory) &&
           (step.read_only || step.target == file);
  };
  if (!(S_ISREG(node.mode) || (node.error == ENOENT && has_remotes)) ||
      !site.files.resolve(git_directory).links.empty() || std::ranges::any_of(steps, is_in_the_way) ||
      site.files.check_access(git_directory, W_OK) != 0)
    return;
  if (node.error != 0 || plan::marks_absence(node.mode)) holding.placeholders.push_back({file, S_IFREG});
  holding.fetch_head = file;
  insert_step(steps, {.kind = MountStep::Kind::data,
                      .target = file,
                      .mode = S_IFREG | 0644,
                      .content = node.size == 0 ? "" : site.files.read(file, sys::mebibyte).value_or(""),
                      .purpose = Purpose::generated,
                      .origin = Origin::hutch("git protection")});
}

sys::Traps traps_for(const Steps& steps, const plan::GitHelp& help, bool is_surveyed) {
  using enum sys::Traps;
  sys::Traps level = !help.hidden.empty() ? hidden : help.read_only.empty() && help.removable.empty() ? none : files;
  // What the watch holds later must be as easy to remove as any file.
  if (is_surveyed) level = std::max(level, removals);
  for (const auto& step : steps) {
    if (step.kind == MountStep::Kind::overlay || (!step.layers.empty() && !step.read_only))
      level = std::max(level, renames);
    // Git neither tracks nor removes its own folder of hooks.
    const bool is_own_hooks = step.target.name() == "hooks" && step.origin.kind == Origin::Kind::hutch &&
                              step.target.text().find(".git/") != std::string::npos;
    if (step.kind != MountStep::Kind::copy || is_own_hooks) continue;
    level = std::max(level, step.is_loose                                         ? removals
                            : step.purpose == Purpose::hold && S_ISREG(step.mode) ? files
                                                                                  : folders);
  }
  return level;
}

}  // namespace hutch::planner
