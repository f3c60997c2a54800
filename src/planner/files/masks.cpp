#include "planner/files/masks.h"

#include <algorithm>
#include <set>

#include "plan/state_paths.h"
#include "planner/files/selection.h"
#include "planner/files/survey.h"
#include "settings/secret_files.h"
#include "settings/secrets.h"
#include "settings/shapes.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::planner {
namespace {

using settings::Format;

constexpr size_t max_masks = 500;
constexpr size_t max_masked_bytes = sys::mebibyte;

// A file that an earlier run masked. The command can stage it, or move its folder to where no search goes, so it is
// known by its name and its folder's inode.
struct Remembered {
  Path path;
  uint64_t folder = 0;
  bool was_named = false;
};

class MaskPlanner {
 public:
  MaskPlanner(const Policy& policy, const Site& site, const Checkout& checkout, const Layout& layout,
              Listings& listings)
      : site_(site),
        checkout_(checkout),
        layout_(layout),
        listings_(listings),
        origin_(Origin::profile(policy.base)),
        lifts_({}, policy.files.unhide, site, site.files, repeated_),
        memo_(plan::project_state_directory(site.state_directory, site.project) / "secret-files"),
        old_memo_(site.files.read(memo_, 16 * sys::mebibyte).value_or("")) {
    for (const auto& entry : sys::split(old_memo_, '\0')) {
      const size_t space = entry.find(' ');
      remembered_.push_back({Path(entry.substr(space + 1)),
                             sys::parse_number<uint64_t>(entry.substr(1, space - 1)).value_or(0), entry[0] == '+'});
    }
  }

  void add_project(const Findings& found, const Strings& configs) {
    std::vector<SecretFile> files = found.secret_files;
    for (auto& file : find_remembered()) {
      if (std::ranges::count(files, file.path, &SecretFile::path) == 0) files.push_back(std::move(file));
    }
    for (const auto& file : files) add_project_file(file);
    std::set<Path> folders;
    for (const auto& config : configs) folders.insert(Path(config).parent());
    if (checkout_.repository) folders.insert({checkout_.repository->directory, checkout_.repository->common});
    for (const auto& work_tree : found.work_trees) {
      const auto named = work_tree == site_.project ? std::nullopt : git::follow_pointer(site_.files, work_tree);
      folders.insert(named ? named->common : work_tree / ".git");
    }
    for (const auto& folder : folders) add_git_configs(folder);
  }

  void add_program(const Path& path) {
    if (const sys::Node& node = site_.files.inspect(path); S_ISREG(node.mode)) {
      // A bundle that is too large to mask is not where a person has typed a key.
      if (node.size <= max_masked_bytes) add(path, Format::other, origin_);
      return;
    }
    for (const auto& file : survey(site_, listings_, path).secret_files) {
      if (file.format != Format::certificates || !settings::holds(file.path, "/test"))
        add(file.path, file.format, origin_);
    }
  }

  void add_named(const PathSpec& spec, Notes& notes) {
    const auto start = site_.locate({.anchor = spec.anchor, .variable = spec.variable});
    if (!start) return;
    const PathEntry entry = PathEntry::of(*start, spec.rest, spec.origin, site_.files);
    const Path& top = entry.directory.path;
    if (!entry.directory.exists() || (!layout_.shows_host(top) && layout_.mounts_within(top).empty())) return;
    for (const auto& path : sys::expand_glob(site_.files, entry.pattern())) {
      if (site_.files.resolve(path).is_directory())
        notes.skipped.push_back({path, "only files are masked; hide it", spec.origin});
      const auto format = settings::secret_format_of(path.parent().name(), path.name());
      add(path, format.value_or(settings::format_of(path)), spec.origin);
    }
  }

  Masks finish() {
    std::string text;
    for (const auto& [path, was_named] : kept_)
      text += sys::format("{}{} {}", was_named ? '+' : '-', site_.files.inspect(path.parent()).inode, path) + '\0';
    if (text != old_memo_) result_.memos.push_back({memo_, std::move(text)});
    if (auto listed = listings_.memo()) result_.memos.push_back(*std::move(listed));
    return std::move(result_);
  }

 private:
  [[nodiscard]] const Remembered* memory_of(const Path& path) const {
    const auto found = std::ranges::find_if(remembered_, [&](const Remembered& one) {
      return one.path.text().ends_with("/" + path.name()) && site_.files.inspect(path.parent()).inode == one.folder;
    });
    return found == remembered_.end() ? nullptr : &*found;
  }

  // Wherever they are now.
  std::vector<SecretFile> find_remembered() {
    std::vector<SecretFile> found;
    const Remembered* lost = nullptr;
    for (const auto& one : remembered_) {
      if (!one.path.is_within(site_.project) || lifts_.is_lifted(origin_, one.path)) continue;
      const Resolved folder = site_.files.resolve(one.path.parent());
      const bool has_stayed = folder.links.empty() && site_.files.inspect(folder.path).inode == one.folder &&
                              site_.files.inspect(one.path).error != EACCES;
      const auto format = settings::secret_format_of(folder.path.name(), one.path.name());
      if (has_stayed && format) found.push_back({one.path, *format});
      if (!has_stayed && one.path.parent() != site_.project) lost = &one;
    }
    if (lost == nullptr) return found;
    try {
      for (auto& file : survey(site_, listings_, site_.project, true).secret_files) {
        if (site_.files.inspect(file.path).error == EACCES) sys::fail("inspect " + file.path.text(), EACCES);
        if (memory_of(file.path) != nullptr) found.push_back(std::move(file));
      }
    } catch (const sys::Error& error) {
      throw sys::Error(sys::format(
          "{0} has secrets, and can't be found ({1}); give that folder back its permissions, or add --unhide {0}",
          site_.caller.pasted(lost->path), error.what()));
    }
    return found;
  }

  [[nodiscard]] bool is_ignored(const Path& work_tree, const Path& path, bool is_directory) const {
    const Path common = git::common_directory_of(site_.files, git::git_directory_of(site_.files, work_tree));
    return site_.readings->readers.ask(ipc::IsIgnored{work_tree, common / "info/exclude", path, is_directory}).is_so;
  }

  [[nodiscard]] ipc::Tracked find_tracked(const Path& work_tree, const Path& path) const {
    if (work_tree.empty()) return {};
    return site_.readings->readers.ask(
        ipc::FindTracked{git::git_directory_of(site_.files, work_tree) / "index", sys::relative_path(path, work_tree)});
  }

  void add_project_file(const SecretFile& file) {
    const Resolved real = site_.files.resolve(file.path);
    if (!real.is_file() || !real.path.is_within(site_.project) || !layout_.shows_host(real.path)) return;
    // The file that a link leads to may have such a name itself.
    if (!real.links.empty() && settings::secret_format_of(real.path.parent().name(), real.path.name())) return;
    const settings::Filtered filtered = read_masked(real.path, file.format);
    const Path& work_tree = file.work_tree.empty() ? checkout_.enclosing : file.work_tree;
    // One that git ignores may get a secret during the run. In an ignored folder it is a build's, which removes it.
    const bool is_for_secrets = file.format == Format::dotenv && filtered.withheld.empty() && !work_tree.empty() &&
                                is_ignored(work_tree, real.path, false) &&
                                !is_ignored(work_tree, real.path.parent(), true);
    if (filtered.withheld.empty() && !is_for_secrets) return;
    const ipc::Tracked tracked = find_tracked(work_tree, real.path);
    if (!tracked.has_any) {
      cover(real.path, filtered, file.format == Format::dotenv && real.links.empty() && filtered.content, origin_);
    } else if (const Remembered* known = filtered.withheld.empty() ? nullptr : memory_of(real.path)) {
      kept_[real.path] = known->was_named;
      hide_tracked(real);
    } else if (!filtered.withheld.empty() && file.format == Format::dotenv && tracked.mode != 0 &&
               tracked.size != site_.files.inspect(real.path).size) {
      hide_tracked(real);  // Not all of it can be read from git.
    }
  }

  // Git would commit a mask in its place.
  void hide_tracked(const Resolved& file) {
    result_.lifted.push_back(file.path);
    if (lifts_.is_lifted(origin_, file.path)) return;
    result_.hidden.push_back({file.path, file.mode, origin_});
    result_.with_secrets.push_back(file.path);
    result_.unnamed.push_back(file.path);
  }

  void add_git_configs(const Path& folder) {
    if (!layout_.shows_host(folder)) return;
    git::Config config(site_.files, user_, folder);
    config.read_repository_files();
    std::set<std::string> files{folder / "config", folder / "config.worktree"};
    for (const auto& include : config.includes) files.insert(include.value);
    for (const auto& file : files) add(Path(file), Format::git_config, origin_);
  }

  void add(const Path& path, Format format, const Origin& origin) {
    const Resolved real = site_.files.resolve(path);
    if (!real.is_file() || !layout_.shows_host(real.path)) return;
    if (const settings::Filtered filtered = read_masked(real.path, format); !filtered.withheld.empty())
      cover(real.path, filtered, false, origin);
  }

  [[nodiscard]] settings::Filtered read_masked(const Path& path, Format format) const {
    const auto text = site_.files.inspect(path).size > max_masked_bytes ? std::nullopt : site_.facts.read_exactly(path);
    if (text) return masked_text(site_, path, *text, format);
    // Another user's, which the command can't read either.
    if (site_.files.inspect(path).owner != site_.caller.uid && site_.files.check_access(path, R_OK) != 0) return {};
    return {.withheld = {"all of it"}};
  }

  void cover(const Path& path, const settings::Filtered& filtered, bool takes_additions, const Origin& origin) {
    if (!covered_.insert(path).second) return;
    const Remembered* known = memory_of(path);
    const bool has_secrets = !filtered.withheld.empty();
    if (lifts_.is_lifted(origin, path)) {
      result_.lifted.push_back(path);
      if (known != nullptr) kept_[path] = known->was_named;
      return;
    }
    kept_[path] = has_secrets;
    if (has_secrets) result_.with_secrets.push_back(path);
    if (has_secrets && (known == nullptr || !known->was_named)) result_.unnamed.push_back(path);
    if (result_.steps.size() == max_masks) {
      throw sys::Error(
          sys::format("over {} files in view have secrets, such as {}; --hide their folders, or --unhide those whose "
                      "secrets are made up",
                      max_masks, site_.caller.shown(path)));
    }
    result_.steps.push_back({.kind = takes_additions ? MountStep::Kind::copy : MountStep::Kind::data,
                             .target = path,
                             .read_only = !takes_additions,
                             .mode = (site_.files.inspect(path).mode & (S_IFMT | 0777)) | 0600,
                             .content = filtered.content.value_or(sys::format("{}\n", settings::mask)),
                             .purpose = Purpose::mask,
                             .origin = origin});
  }

  const Site& site_;
  const Checkout& checkout_;
  const Layout& layout_;
  const git::UserFiles user_ = git_user_files(site_);
  Listings& listings_;
  Origin origin_;
  Notes repeated_;  // The protections will make the same.
  PathSelection lifts_;
  Path memo_;
  std::string old_memo_;
  std::vector<Remembered> remembered_;
  std::set<Path> covered_;
  std::map<Path, bool> kept_;  // For the next run: whether the user has been told of it.
  Masks result_;
};

}  // namespace

settings::Filtered masked_text(const Site& site, const Path& file, const std::string& text, Format format) {
  if (!site.taint_of(file)) return settings::mask_of(text, format);
  const ipc::MaskFile question{text, format};
  auto [content, withheld] =
      format == Format::git_config ? site.readings->recall(question) : site.readings->readers.ask(question);
  return {std::move(content), std::move(withheld)};
}

Masks plan_masks(const Policy& policy, const Site& site, const Checkout& checkout, const Strings& configs,
                 const sys::Paths& programs, const Layout& layout, Notes& notes) {
  Listings listings(site);
  MaskPlanner planner(policy, site, checkout, layout, listings);
  const bool has_project = policy.files.project_mode.value != plan::ProjectMode::none;
  Findings found = has_project ? survey(site, listings, site.project) : Findings{};
  if (has_project) planner.add_project(found, configs);
  for (const auto& folder : programs) planner.add_program(folder);
  for (const auto& spec : policy.files.mask) planner.add_named(spec, notes);
  Masks masks = planner.finish();
  if (!has_project) masks.memos.clear();
  masks.found = std::move(found);
  return masks;
}

void note_masks(const Masks& masks, const Site& site, const Layout& layout, Notes& notes) {
  const auto describe = [&](const sys::Paths& paths, Strings& into) {
    Strings names;
    for (const auto& path : paths) {
      if (!conceals(layout.cover(path)) || (layout.cover(path).purpose == Purpose::hide &&
                                            std::ranges::count(masks.hidden, path, &Restrictions::Target::path) == 0))
        continue;
      names.push_back(path.is_within(site.project) ? sys::shell_word(sys::relative_path(path, site.project))
                                                   : site.caller.pasted(path));
    }
    std::ranges::sort(names);
    if (names.empty()) return false;
    into.push_back(sys::format("the secrets in {} are hidden inside; to show {}: --unhide {}", sys::listed(names, 8),
                               names.size() == 1 ? "them" : "one file's", names.size() == 1 ? names[0] : "PATH"));
    return true;
  };
  if (!describe(masks.unnamed, notes.warnings)) describe(masks.with_secrets, notes.hints);
}

}  // namespace hutch::planner
