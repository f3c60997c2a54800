#include "sandbox/file_service.h"

#include <dirent.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include <algorithm>

#include "sandbox/file_watch.h"
#include "sys/files.h"
#include "sys/path.h"

namespace hutch::sandbox {
namespace {

class FileService {
 public:
  FileService(plan::ProcessPlan process, const ipc::FileCall& call, const ipc::AnswerChannel& asker)
      : process_(std::move(process)), call_(call), sender_(asker), path_(located(call.path)) {}

  void answer() {
    using enum ipc::FileCall::Kind;
    // clang-format off
    switch (call_.kind) {
      case stat: send(path_); break;
      case list: list_folder(); break;
      case make_directory: make_folder(); break;
      case move: move_entry(); break;
      case remove: sys::remove_tree(path_); break;
      case read: send(path_, {open_regular(O_RDONLY).get()}); break;
      case write: open_for_writing(); break;
      case watch: watch_folder(path_, call_.depth != 1, sender_); break;
    }
    // clang-format on
  }

 private:
  [[nodiscard]] std::string located(const std::string& path) const {
    if (path != "~" && !path.starts_with("~/")) return process_.directory / path;
    const auto home = std::ranges::find(process_.environment, "HOME", &plan::Variable::name);
    return sys::normal_path(home->value + path.substr(1));
  }

  void send(const std::string& path, const std::vector<int>& descriptors = {}) {
    ipc::FileEntry entry = sender_.describe(path);
    if (entry.mode == 0) sys::fail("find " + path, errno == ENOTDIR ? ENOENT : errno);
    sender_.add(std::move(entry));
    sender_.flush(descriptors);
  }

  void list_folder() {
    sys::open_file(path_, O_RDONLY | O_DIRECTORY);
    size_t count = 0;
    const std::function<void(const std::string&, uint32_t)> walk = [&](const std::string& folder, uint32_t depth) {
      for (const auto& found : sys::try_list_directory(folder)) {
        if (++count > ipc::FileCall::most_entries)
          throw sys::Error(sys::format("a listing has at most {} entries; lower its depth", count - 1), E2BIG);
        const std::string path = sys::join_path(folder, found.name);
        if (ipc::FileEntry entry = sender_.describe(path); entry.mode != 0) sender_.add(std::move(entry));
        if (found.type == DT_DIR && depth > 1) walk(path, depth - 1);
      }
    };
    walk(path_, call_.depth);
    sender_.flush();
  }

  void make_folder() {
    if (const ipc::FileEntry there = sender_.describe(path_); there.mode != 0)
      sys::fail("make the folder " + path_, S_ISDIR(there.target_mode) ? EEXIST : ENOTDIR);
    sys::make_directories(path_, 0755);
    send(path_);
  }

  void move_entry() {
    const std::string destination = located(call_.destination);
    if (!sys::try_lstat(path_)) sys::fail("move " + path_);
    sys::make_directories(sys::parent_path(destination), 0755);
    if (::rename(path_.c_str(), destination.c_str()) != 0 && !(errno == EXDEV && move_across(destination)))
      sys::fail(sys::format("move {} to {}", path_, destination));
    send(destination);
  }

  // Such as from /tmp to the home directory.
  [[nodiscard]] bool move_across(const std::string& destination) const {
    const auto program = sys::find_program("mv", "/usr/bin:/bin");
    const bool is_moved =
        program &&
        sys::spawn({.arguments = {*program, "-fT", path_, destination}, .descriptors = {-1, -1, -1}}).wait() == 0;
    errno = EXDEV;
    return is_moved;
  }

  // This process is a copy of init, so of its own files in /proc it shows only those that are the same for a command.
  [[nodiscard]] sys::Fd copy_of_kernels(const sys::Fd& file) const {
    const std::string path = sys::read_link(sys::descriptor_path(file.get())).value_or("");
    const std::string own = sys::format("/proc/{}", ::getpid());
    if (sys::is_within(path, own) && !sys::is_within(path, own + "/net") &&
        !sys::is_one_of(sys::base_name(path),
                        {"mounts", "mountinfo", "cgroup", "limits", "status", "uid_map", "gid_map"}))
      throw sys::Error(path_ + " is not an ordinary file; use a command such as cat", EINVAL);
    return sys::memory_file(sys::read_all(file.get(), 16 * sys::mebibyte, path_));
  }

  // The runner uses the descriptor. /proc judges each read and write by who makes it, and its links lead to hutch.
  [[nodiscard]] sys::Fd open_regular(int flags) const {
    sys::Fd file = sys::try_open(AT_FDCWD, path_, flags | O_NONBLOCK | O_NOCTTY, RESOLVE_NO_MAGICLINKS,
                                 (flags & O_CREAT) != 0 ? 0666 : 0);
    if (!file) sys::fail("open " + path_, errno == ENOTDIR && flags == O_RDONLY ? ENOENT : errno);
    const mode_t mode = sys::stat_of(file.get()).st_mode;
    if (S_ISDIR(mode)) sys::fail("open " + path_, EISDIR);
    struct statfs system{};
    sys::must("open " + path_, ::fstatfs, file.get(), &system);
    const bool is_kernels = system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC;
    if (is_kernels && flags == O_RDONLY) return copy_of_kernels(file);
    if (!S_ISREG(mode) || is_kernels)
      throw sys::Error(path_ + " is not an ordinary file; use a command such as cat", EINVAL);
    return file;
  }

  void open_for_writing() {
    sys::make_directories(sys::parent_path(path_), 0755);
    const sys::Fd file = open_regular(O_WRONLY | O_CREAT);
    const std::string prefix(metadata_prefix);
    for (const auto& key : metadata_keys(path_)) ::fremovexattr(file.get(), (prefix + key).c_str());
    for (const auto& [key, value] : call_.metadata) {
      sys::must("store the metadata of " + path_, ::fsetxattr, file.get(), (prefix + key).c_str(), value.data(),
                value.size(), 0);
    }
    if (sys::stat_of(file.get()).st_size > 0) sys::must("empty " + path_, ::ftruncate, file.get(), 0);
    send(path_, {file.get()});
  }

  plan::ProcessPlan process_;
  const ipc::FileCall& call_;
  EntrySender sender_;
  std::string path_;
};

}  // namespace

int answer_file_call(const plan::ProcessPlan& process, const ipc::FileCall& call, const ipc::AnswerChannel& asker) {
  try {
    sys::close_others({asker.fd(), process.guest_namespace});
    sys::must("enter /", ::chdir, "/");
    FileService(become_user(process, call.user), call, asker).answer();
    asker.send(ipc::Done{});
  } catch (const sys::Error& error) {
    asker.send(ipc::Failure::of(error));
  }
  return 0;
}

}  // namespace hutch::sandbox
