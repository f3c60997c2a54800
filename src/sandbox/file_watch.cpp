#include "sandbox/file_watch.h"

#include <dirent.h>
#include <poll.h>
#include <sys/inotify.h>

#include <cstring>

#include "sys/files.h"
#include "sys/path.h"

namespace hutch::sandbox {
namespace {

using FileEvent = ipc::FileEntry::Change;

class FolderWatch {
 public:
  FolderWatch(const std::string& top, bool is_recursive, EntrySender& sender)
      : top_(top), is_recursive_(is_recursive), sender_(sender), inotify_(::inotify_init1(IN_CLOEXEC)) {
    if (!inotify_)
      throw sys::Error("too many watches are open; stop some, or raise fs.inotify.max_user_instances", EMFILE);
    add(top, false);
  }

  void run() {
    for (;;) {
      sender_.flush();
      std::array<pollfd, 2> waited{{{sender_.fd(), POLLIN, 0}, {inotify_.get(), POLLIN, 0}}};
      sys::must("watch", ::poll, waited.data(), waited.size(), -1);
      if (waited[0].revents != 0) return;
      std::array<char, 16384> block;
      const ssize_t size = sys::must("watch", ::read, inotify_.get(), block.data(), block.size());
      inotify_event event{};
      for (ssize_t at = 0; at < size; at += static_cast<ssize_t>(sizeof event + event.len)) {
        std::memcpy(&event, &block.at(at), sizeof event);
        hear(event, event.len == 0 ? "" : &block.at(at + sizeof event));
      }
    }
  }

 private:
  // A new folder may have been filled before it was watched.
  void add(const std::string& folder, bool is_new) {
    constexpr uint32_t wanted = IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_DELETE_SELF | IN_ONLYDIR;
    const int watch =
        ::inotify_add_watch(inotify_.get(), folder.c_str(), wanted | (folder == top_ ? 0 : IN_DONT_FOLLOW));
    if (watch == -1 && errno == ENOSPC)
      throw sys::Error("too many folders are watched; watch fewer, or raise fs.inotify.max_user_watches", EMFILE);
    if (watch == -1 && folder == top_) sys::fail("watch " + top_);
    if (watch == -1) return;
    folders_[watch] = folder;
    for (const auto& entry : is_recursive_ ? sys::try_list_directory(folder) : std::vector<sys::DirectoryEntry>{}) {
      const std::string path = sys::join_path(folder, entry.name);
      if (is_new) report(path, FileEvent::created);
      if (entry.type == DT_DIR) add(path, is_new);
    }
  }

  void hear(const inotify_event& event, const std::string& name) {
    if ((event.mask & IN_Q_OVERFLOW) != 0)
      throw sys::Error("changes came faster than they were read; watch again", EMFILE);
    if (!folders_.contains(event.wd)) return;
    const std::string folder = folders_.at(event.wd);
    if ((event.mask & IN_IGNORED) != 0) folders_.erase(event.wd);
    if ((event.mask & IN_DELETE_SELF) != 0 && folder == top_) report(top_, FileEvent::removed);
    if (name.empty()) return;
    const std::string path = sys::join_path(folder, name);
    const bool is_folder = (event.mask & IN_ISDIR) != 0;
    if ((event.mask & (IN_CREATE | IN_MOVED_TO)) != 0) {
      report(path, FileEvent::created);
      if (is_folder && is_recursive_) add(path, (event.mask & IN_CREATE) != 0);
    }
    if ((event.mask & IN_MOVED_FROM) != 0) {
      report(path, FileEvent::renamed);
      if (is_folder) std::erase_if(folders_, [&](const auto& entry) { return sys::is_within(entry.second, path); });
    }
    if ((event.mask & IN_MODIFY) != 0) report(path, FileEvent::written);
    if ((event.mask & IN_DELETE) != 0) report(path, FileEvent::removed);
    if ((event.mask & IN_ATTRIB) != 0) report(path, FileEvent::changed_mode);
  }

  void report(const std::string& path, FileEvent change) {
    const bool has_gone = change == FileEvent::removed || change == FileEvent::renamed;
    ipc::FileEntry entry = has_gone ? ipc::FileEntry{.path = path} : sender_.describe(path);
    entry.change = change;
    entry.watched_name = sys::relative_path(path, top_);
    sender_.add(std::move(entry));
  }

  const std::string& top_;
  bool is_recursive_;
  EntrySender& sender_;
  sys::Fd inotify_;
  std::map<int, std::string> folders_;
};

}  // namespace

void watch_folder(const std::string& top, bool is_recursive, EntrySender& sender) {
  FolderWatch(top, is_recursive, sender).run();
}

}  // namespace hutch::sandbox
