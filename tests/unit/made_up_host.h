#pragma once

#include <dirent.h>

#include <map>

#include "planner/make_plan.h"
#include "reader/answers.h"
#include "sys/landlock.h"

namespace hutch::planner {

// A host that exists only in memory, with a user at work in ~/project.
class MadeUpHost final : public sys::FileTree {
 public:
  MadeUpHost() {
    for (const char* path : {"/usr/bin", "/etc", "/tmp", "/var/tmp", "/home/user/project"}) add_directory(path);
    add_file("/usr/bin/hutch", "", 0755);
    add_file("/etc/resolv.conf");
    set_variable("PATH=/usr/bin");
  }

  void add_directory(const std::string& path) { add(sys::Path(path), {.mode = S_IFDIR | 0755}); }
  void add_device(const std::string& path) { add(sys::Path(path), {.mode = S_IFCHR | 0666}); }
  void add_link(const std::string& path, const std::string& target) {
    add(sys::Path(path), {.mode = S_IFLNK | 0777, .target = target});
  }
  void add_file(const std::string& path, const std::string& content = "", mode_t mode = 0644) {
    add(sys::Path(path), {.mode = S_IFREG | mode, .size = content.size()});
    contents_[sys::Path(path)] = content;
  }
  // It takes the place of an earlier value. The text must be a literal.
  void set_variable(const char* entry) { variables_.insert(variables_.begin(), entry); }

  [[nodiscard]] plan::Plan plan(const std::vector<config::Setting>& flags) const {
    const sys::Path home("/home/user");
    const config::Caller caller{.uid = 1000,
                                .gid = 1000,
                                .user = "user",
                                .in_passwd = true,
                                .environment = config::Environment(variables_),
                                .home = home,
                                .directory = home / "project",
                                .config_home = home / ".config",
                                .profile_directory = sys::Path("/nonexistent/profiles"),
                                .state_directory = home / ".local/state/hutch",
                                .runtime_directory = sys::Path("/run/user/1000/hutch")};
    reader::Answers answers(*this);
    const Facts facts{
        .files = *this,
        .caller = caller,
        .executable = sys::Path("/usr/bin/hutch"),
        .host_name = "made-up",
        .landlock_rights = sys::landlock::resolve_unix | sys::landlock::refer,
        .find_cgroup = [](const Strings&) { return std::optional<sys::Path>(); },
        .read_exactly = [this](const sys::Path& file) { return read(file, SIZE_MAX); },
        .start_readers = [&] { return ipc::Readers{[&](const auto& question) { return answers.to(question); }}; }};
    return make_plan(config::make_policy(flags, caller), facts);
  }

  [[nodiscard]] const sys::Node& inspect(const sys::Path& path) const override {
    const auto found = nodes_.find(path);
    return found == nodes_.end() ? absent_ : found->second;
  }

  [[nodiscard]] std::vector<sys::DirectoryEntry> list(const std::string& directory) const override {
    const sys::Path real = resolve(directory).path;
    std::vector<sys::DirectoryEntry> entries;
    for (const auto& [path, node] : nodes_) {
      if (!path.is_root() && path.parent() == real)
        entries.push_back({path.name(), static_cast<unsigned char>(IFTODT(node.mode))});
    }
    return entries;
  }

  [[nodiscard]] std::optional<std::string> read(const std::string& file, size_t /*limit*/) const override {
    const auto found = contents_.find(resolve(file).path);
    return found == contents_.end() ? std::nullopt : std::optional(found->second);
  }

  [[nodiscard]] std::string read_part(const sys::Path& file, uint64_t offset, size_t size) const override {
    return read(file, size).value_or("").substr(offset, size);
  }

  [[nodiscard]] int check_access(const sys::Path& path, int mode) const override {
    const sys::Node& node = inspect(path);
    return node.error != 0 ? node.error : ((node.mode >> 6) & mode) == static_cast<mode_t>(mode) ? 0 : EACCES;
  }

 private:
  void add(const sys::Path& path, sys::Node node) {
    if (!path.is_root()) add_directory(path.parent());
    node.owner = 1000;
    nodes_[path] = std::move(node);
  }

  std::map<sys::Path, sys::Node> nodes_;
  std::map<sys::Path, std::string> contents_;
  std::vector<const char*> variables_;
  sys::Node absent_{.error = ENOENT};
};

}  // namespace hutch::planner
