#include "reader/serve.h"

#include <sys/prctl.h>

#include <csignal>

#include "reader/answers.h"
#include "sys/seccomp.h"

namespace hutch::reader {
namespace {

// All the files that a reader has.
class HandedFiles final : public sys::FileTree {
 public:
  void add(const ipc::HandOver& what, sys::Fd file) {
    files_[what.path] = std::move(file);
    nodes_[what.path] = {.mode = S_IFREG, .changed = what.changed};
  }

  [[nodiscard]] const sys::Node& inspect(const sys::Path& path) const override {
    return nodes_.contains(path) ? nodes_.at(path) : absent_;
  }
  [[nodiscard]] std::vector<sys::DirectoryEntry> list(const std::string& directory) const override {
    std::vector<sys::DirectoryEntry> entries;
    for (const auto& [path, file] : files_) {
      if (path.parent().text() == directory) entries.push_back({path.name(), 0});
    }
    return entries;
  }
  [[nodiscard]] std::optional<std::string> read(const std::string& file, size_t limit) const override {
    const auto found = files_.find(sys::Path(file));
    if (found == files_.end()) return std::nullopt;
    const auto size = static_cast<size_t>(::lseek(found->second.get(), 0, SEEK_END));
    return size > limit ? std::nullopt : std::optional(read_part(found->first, 0, size));
  }
  [[nodiscard]] std::string read_part(const sys::Path& file, uint64_t offset, size_t size) const override {
    const auto found = files_.find(file);
    if (found == files_.end()) return "";
    std::string bytes(size, '\0');
    const ssize_t count = sys::attempt(::pread, found->second.get(), bytes.data(), size, static_cast<off_t>(offset));
    bytes.resize(std::max<ssize_t>(count, 0));
    return bytes;
  }
  [[nodiscard]] int check_access(const sys::Path& /*path*/, int /*mode*/) const override { return 0; }

 private:
  std::map<sys::Path, sys::Fd> files_;
  std::map<sys::Path, sys::Node> nodes_;
  sys::Node absent_{.error = ENOENT};
};

void branch(ipc::ReaderChannel& own, ipc::ReaderChannel other) {
  ::signal(SIGCHLD, SIG_IGN);
  try {
    sys::fork_child([&] {
      own.close();
      serve(std::move(other));
      return 0;
    }).abandon();
  } catch (const sys::Error& error) {
    other.send(ipc::Failure::of(error));
  }
}

}  // namespace

void serve(ipc::ReaderChannel channel) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
  auto request = channel.receive();
  for (; request && request->as<ipc::Branch>() != nullptr; request = channel.receive())
    branch(channel, ipc::ReaderChannel(std::move(request->descriptors.at(0))));
  try {
    sys::set_descriptor_limit();
    sys::confine_self(sys::reader_filter());
    HandedFiles files;
    Answers answers(files);
    for (; request; request = channel.receive()) {
      if (const auto* handed = request->as<ipc::HandOver>()) {
        files.add(*handed, std::move(request->descriptors.at(0)));
      } else {
        channel.send(answers.to(request->message));
      }
    }
  } catch (const sys::Error& error) {
    channel.send(ipc::Failure::of(error));
  } catch (const std::bad_alloc&) {
    channel.send(ipc::Failure{"a file that a command could write needs over 2 GiB of memory to read", ENOMEM});
  }
}

}  // namespace hutch::reader
