#include "planner/programs/finder.h"

#include <algorithm>

#include "settings/secret_files.h"
#include "settings/secrets.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

// As in 3.12.1, v20.1.0 or 17.0.2-tem.
bool names_a_version(std::string_view name) {
  const auto is_digit = [&](size_t at) { return at < name.size() && name[at] >= '0' && name[at] <= '9'; };
  for (size_t dot = name.find('.', 1); dot != std::string_view::npos; dot = name.find('.', dot + 1)) {
    if (is_digit(dot - 1) && is_digit(dot + 1)) return true;
  }
  return false;
}

bool is_system_directory(const Path& path) {
  const Strings parts = sys::split(path, '/');
  return !parts.empty() && (sys::is_one_of(parts[0], {"usr", "bin", "sbin", "etc"}) || parts[0].starts_with("lib"));
}

bool loads_from_prefix(const Path& file, const settings::References& references) {
  return references.is_script || file.name().starts_with("python");
}

Strings whole_search_path(const Site& site) { return site.caller.environment.search_path(); }

}  // namespace

ProgramFinder::ProgramFinder(const Site& site, const Layout& layout, bool doubting)
    : site_(site),
      layout_(layout),
      doubting_(doubting),
      search_path_(doubting ? site.trusted_search_path() : whole_search_path(site)) {}

std::string ProgramFinder::add(const std::string& program, const Origin& origin) {
  origin_ = origin;
  return program.starts_with('/') ? add_file(program) : add_name(program);
}

void ProgramFinder::add_install(const std::string& spelled, const Origin& origin) {
  origin_ = origin;
  const Resolved folder = site_.files.resolve(spelled);
  if (!folder.is_directory() || site_.planted_link(folder) != nullptr) return;
  add_links(steps, folder.links, origin_);
  grant_directory(folder.path);
}

std::string ProgramFinder::add_name(const std::string& name) {
  if (const auto found = find_on_path(site_.files, search_path_, name)) return add_file(*found);
  const auto doubted = find_on_path(site_.files, whole_search_path(site_), name);
  if (!doubted) return "it is not on your PATH";
  if (layout_.reaches(site_.files.resolve(*doubted))) return "";
  const Resolved directory = site_.files.resolve(sys::parent_path(*doubted));
  const sys::Link* link = site_.planted_link(directory);
  const Path root = site_.taint_of(link != nullptr ? link->path : directory.path).value_or(directory.path);
  const std::string fix =
      site_.is_writable_now(root)
          ? "if you trust it, name its real path, " + sys::shell_word(site_.files.resolve(*doubted).path)
          : "if you have checked it, run: hutch gc --forget " + site_.caller.pasted(root);
  return sys::format("it is in {}, where a sandboxed command could have put it; {}", site_.caller.shown(directory.path),
                     fix);
}

// The host's system programs and loader would break the image's own.
bool ProgramFinder::is_left_to_image(const std::string& spelled, const Resolved& file) const {
  if (site_.image == nullptr || !is_system_directory(file.path) ||
      file.path.text().find("/node_modules/") != std::string::npos)
    return false;
  return file.path.name().starts_with("ld-") || site_.image->exists(spelled) ||
         find_on_path(*site_.image, {"/usr/local/bin", "/usr/bin", "/bin"}, sys::base_name(spelled));
}

std::string ProgramFinder::add_file(const std::string& spelled) {
  constexpr size_t most_files = 5000;
  if (seen_.size() >= most_files || !seen_.insert(spelled).second) return "";
  const Resolved file = site_.files.resolve(spelled);
  if (!file.exists()) return sys::describe_errno(file.error);
  if (is_left_to_image(spelled, file)) return "";
  if (!file.is_file() || !(site_.files.is_executable(file) || settings::is_script_name(file.path.name())))
    return "it is not a program";
  if (std::ranges::any_of(sys::split(file.path, '/'), [](const std::string& name) {
        return name.starts_with('.') && settings::is_credential_store(name);
      }))
    return "it is among credentials; move it, or grant it with --ro";
  if (const sys::Link* link = doubting_ ? site_.planted_link(file) : nullptr;
      link != nullptr && !layout_.reaches(file) && !is_granted(file.path))
    return site_.doubt(*link, "name", file.path);
  add_links(steps, file.links, origin_);

  // A shim is the manager's own program, or a script that calls it, under the tool's name.
  const Path started_in = site_.files.resolve(sys::parent_path(spelled)).path;
  if (started_in.name() == "shims" || file.path.name().ends_with("-shim")) add_version_manager(started_in.parent());
  const bool is_systems = layout_.cover(file.path).purpose == Purpose::system;
  const Path install = layout_.shows_host(file.path) ? Path() : install_of(file.path);
  if (!install.empty()) grant_directory(install);
  if (install.name() == "node_modules") add_linked_packages(install);
  grant(file.path);
  note_package(file.path, install);

  const settings::References references = references_of(site_, file.path, spelled);
  // A command could have written this file, and must not get to name host files in it.
  const bool is_doubted = doubting_ && !is_systems && site_.taint_of(file.path);
  for (const auto& program : references.programs) {
    if (program.find('/') == std::string::npos) add_name(program);
    if (program.starts_with('/') && !is_doubted) add_file(program);
  }
  for (const auto& directory : is_doubted ? Strings{} : references.libraries) add_libraries(directory);
  // A prefix such as ~/.local is shared with other things, but its scripts and its Python load from its lib.
  const Path prefix = file.path.parent().parent();
  if (loads_from_prefix(file.path, references) && install.empty() && !layout_.shows_host(file.path) &&
      file.path.parent().name() == "bin" && prefix != site_.home) {
    for (const char* name : {"lib", "libexec"}) add_libraries(prefix / name);
  }
  return "";
}

void ProgramFinder::note_package(const Path& file, const Path& install) {
  if (install.empty() || origin_.kind == Origin::Kind::profile) return;
  for (Path at = file.parent(); at.is_within(install); at = at.parent()) {
    if (!site_.files.exists(at / "package.json") && !site_.files.exists(at / "pyproject.toml")) continue;
    if (std::ranges::count(packages, at) == 0) packages.push_back(at);
    return;
  }
}

void ProgramFinder::add_version_manager(const Path& root) {
  if (!seen_.insert(root).second || layout_.shows_host(root)) return;
  grant_directory(root);
  std::string name;
  for (const char c : root.name()) {
    if (std::isalpha(static_cast<unsigned char>(c)) != 0) name += static_cast<char>(std::toupper(c));
  }
  for (const char* ending : {"_ROOT", "_HOME", "_DIR", "_DATA_DIR", "_VERSION", "_*_VERSION"})
    variables.push_back(name + ending);
  // These choose the versions. mise's may set secrets too.
  const config::Caller& caller = site_.caller;
  for (const auto& path : {caller.home / ".tool-versions", caller.config_home / "mise/config.toml"}) {
    const Resolved file = site_.files.resolve(path);
    const auto text = site_.planted_link(file) == nullptr ? site_.files.read(file.path, sys::mebibyte) : std::nullopt;
    const Path inside = path.is_within(caller.config_home) ? path.moved(caller.config_home, site_.home / ".config")
                                                           : path.moved(caller.home, site_.home);
    if (const auto content = text && !layout_.shows_host(inside)
                                 ? without_secrets(*text, settings::format_of(path)).content
                                 : std::nullopt)
      steps.push_back(generated_step(inside, *content, origin_));
  }
}

void ProgramFinder::add_libraries(const std::string& spelled) {
  const Resolved directory = site_.files.resolve(spelled);
  if (!directory.is_directory() || (doubting_ && site_.planted_link(directory) != nullptr) ||
      !seen_.insert(spelled).second)
    return;
  if (site_.image != nullptr && is_system_directory(directory.path)) return;
  add_links(steps, directory.links, origin_);
  if (layout_.shows_host(directory.path) || is_granted(directory.path)) return;
  const Path install = install_of(directory.path / "library");
  grant_directory(install.empty() ? directory.path : install);
  // Homebrew's lib holds only links into the Cellar beside it, by way of opt.
  for (const char* name : {"Cellar", "opt"}) {
    if (site_.files.exists(directory.path.parent() / "Cellar")) grant_directory(directory.path.parent() / name);
  }
}

// pnpm links each dependency from a store, where it has a node_modules of its own.
void ProgramFinder::add_linked_packages(const Path& packages) {
  if (!seen_.insert(packages).second) return;
  for (const auto& entry : site_.files.list(packages)) {
    const Path path = packages / entry.name;
    const mode_t type = site_.files.inspect(path).mode;
    if (S_ISDIR(type) && entry.name.starts_with('@')) add_linked_packages(path);
    if (!S_ISLNK(type)) continue;
    const Resolved package = site_.files.resolve(path);
    if (!package.is_directory() || (doubting_ && site_.planted_link(package) != nullptr)) continue;
    const Path& above = package.path.parent();
    const Path siblings = above.name().starts_with('@') ? above.parent() : above;
    if (siblings.name() != "node_modules") continue;
    grant_directory(siblings);
    add_linked_packages(siblings);
  }
}

// The directory that was installed as one thing with the file, if there is one.
Path ProgramFinder::install_of(const Path& file) const {
  // Packages need their siblings, which pnpm keeps one level further out.
  Path outermost;
  for (Path at = file.parent(); !at.is_root(); at = at.parent()) {
    if (at.name() == "node_modules" || at.name() == ".pnpm") outermost = at;
  }
  if (!outermost.empty()) return outermost;
  constexpr int most_levels = 3;
  Path at = file.parent();
  for (int level = 0; level < most_levels && !is_shared(at); ++level, at = at.parent()) {
    const auto is_there = [&](const char* marker) { return site_.files.inspect(at / marker).error == 0; };
    const bool is_marked =
        std::ranges::any_of(std::array{"package.json", "pyvenv.cfg", "pyproject.toml", "conda-meta"}, is_there);
    const bool is_toolchain = is_there("lib") && (is_there("release") || is_there("VERSION"));
    if (is_marked || is_toolchain || names_a_version(at.name())) return at;
  }
  return {};
}

// True for a directory that holds much else than one program's files.
bool ProgramFinder::is_shared(const Path& directory) const {
  const auto holds = [&](const Path& path) { return path.is_within(directory); };
  const bool holds_state = std::ranges::any_of(layout_.mounts_within(directory), [&](const MountStep* step) {
    return step->purpose == Purpose::state && step->target == directory;
  });
  const bool is_images = site_.image != nullptr && is_system_directory(directory) &&
                         directory.name() != "node_modules" && site_.image->exists(directory);
  return is_images || directory.parent().is_root() || holds_state || directory.parent() == Path("/home") ||
         std::ranges::any_of(std::array{site_.home / ".local/share", site_.home / ".config", site_.home / ".cache",
                                        site_.caller.config_home, site_.state_directory, site_.project},
                             holds);
}

bool ProgramFinder::holds_private_data(const Path& entry, int depth) const {
  const std::string name = entry.name();
  if (settings::is_credential_store(name) || sys::is_one_of(name, {".git", ".npmrc", "npmrc", ".envrc"})) return true;
  if (depth == 0 || !sys::is_one_of(name, {"etc", "conf", "config", ".config"}) ||
      !S_ISDIR(site_.files.inspect(entry).mode))
    return false;
  return site_.files.check_access(entry, R_OK) != 0 ||
         std::ranges::any_of(site_.files.list(entry),
                             [&](const auto& below) { return holds_private_data(entry / below.name, depth - 1); });
}

// All of it, or each of its entries but those that are private.
void ProgramFinder::grant_directory(const Path& directory) {
  if (is_shared(directory) || is_granted(directory) || !S_ISDIR(site_.files.inspect(directory).mode) ||
      site_.files.check_access(directory, R_OK) != 0)
    return;
  auto entries = site_.files.list(directory);
  // A package may well be called "credentials".
  const bool is_packages = directory.name() == "node_modules";
  const auto is_private = [&](const auto& entry) {
    return (!is_packages || entry.name.starts_with('.')) && holds_private_data(directory / entry.name, 2);
  };
  if (std::erase_if(entries, is_private) == 0) {
    grant(directory);
    return;
  }
  for (const auto& entry : entries) {
    const sys::Node& node = site_.files.inspect(directory / entry.name);
    if (S_ISLNK(node.mode)) add_links(steps, {{directory / entry.name, node.target}}, origin_);
    if (S_ISDIR(node.mode) || S_ISREG(node.mode)) grant(directory / entry.name);
  }
}

void ProgramFinder::grant(const Path& path) {
  if (layout_.shows_host(path) || is_granted(path)) return;
  granted_.push_back(path);
  steps.push_back(host_step(path, true, Purpose::program, origin_));
}

bool ProgramFinder::is_granted(const Path& path) const {
  return std::ranges::any_of(granted_, [&](const Path& root) { return path.is_within(root); });
}

settings::References references_of(const Site& site, const Path& file, const std::string& spelled) {
  if (!site.taint_of(file)) return settings::find_references(site.files, file, spelled, site.caller.home);
  auto [is_script, is_shell_script, programs, libraries] =
      site.readings->readers.ask(ipc::FindNeeds{file, spelled, site.caller.home});
  return {is_script, is_shell_script, std::move(programs), std::move(libraries)};
}

}  // namespace hutch::planner
