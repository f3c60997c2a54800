#include "inspect/walk.h"

#include <dirent.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"
#include "sys/process.h"

namespace hutch::inspect {
namespace {

constexpr size_t most_threads = 32;
constexpr size_t most_queued = 64;

class AuditWalker {
 public:
  explicit AuditWalker(const std::set<std::string>& stops) : stops_(stops) {}

  Walked run(const Strings& roots, const Progress& progress) {
    // By lstat, because readdir calls a socket that is mounted over a file a file.
    for (const auto& root : roots) {
      if (note(root, IFTODT(sys::try_lstat(root).value_or(sys::Stat{}).st_mode))) queue_.push_back(root);
    }
    queued_ = queue_.size();
    supervise(progress);
    if (failure_) std::rethrow_exception(failure_);
    result_.entries = entries_ + roots.size();
    for (Strings* list : {&result_.sockets, &result_.fifos, &result_.unlisted}) std::ranges::sort(*list);
    return std::move(result_);
  }

 private:
  // One thread a processor is fastest on a warm cache. More are added while they wait for the disk.
  void supervise(const Progress& progress) {
    constexpr Milliseconds tick{20};
    const size_t processors = std::clamp<size_t>(std::thread::hardware_concurrency(), 1, most_threads);
    std::vector<std::jthread> pool;
    std::unique_lock lock(mutex_);
    for (size_t wanted = processors; !is_done();) {
      while (pool.size() < wanted) pool.emplace_back([this] { work(); });
      const std::clock_t before = std::clock();
      done_.wait_for(lock, tick, [this] { return is_done(); });
      const auto busy = Milliseconds((std::clock() - before) * 1000 / CLOCKS_PER_SEC);
      if (!queue_.empty() && busy * 2 < tick * processors) wanted = std::min(wanted * 2, most_threads);
      if (progress) progress(entries_);
    }
  }

  [[nodiscard]] bool is_done() const { return queue_.empty() && busy_ == 0; }

  void work() {
    std::unique_lock lock(mutex_);
    for (;;) {
      more_.wait(lock, [this] { return !queue_.empty() || is_done(); });
      if (queue_.empty()) return;
      const std::string path = std::move(queue_.back());
      queue_.pop_back();
      --queued_;
      ++busy_;
      lock.unlock();
      std::exception_ptr failure;
      try {
        read_directory(AT_FDCWD, path.c_str(), path);
      } catch (const std::exception&) {
        failure = std::current_exception();
      }
      lock.lock();
      if (failure) failure_ = failure;
      --busy_;
      if (!is_done()) continue;
      more_.notify_all();
      done_.notify_all();
    }
  }

  // Returns true for a directory.
  bool note(const std::string& path, unsigned char type) {
    if (type == DT_SOCK || type == DT_FIFO) {
      const std::scoped_lock lock(mutex_);
      (type == DT_SOCK ? result_.sockets : result_.fifos).push_back(path);
    }
    return type == DT_DIR;
  }

  bool hand_over(const std::string& path) {
    if (queued_ >= most_queued || path.size() >= PATH_MAX) return false;
    const std::scoped_lock lock(mutex_);
    queue_.push_back(path);
    ++queued_;
    more_.notify_one();
    return true;
  }

  void read_directory(int parent, const char* name, const std::string& path) {
    const sys::Fd directory(sys::attempt(::openat, parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (!directory && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) sys::fail("list " + path);
    std::vector<char> block(directory ? 32768 : 0);
    ssize_t size = -1;
    while (directory && (size = sys::attempt(::getdents64, directory.get(), block.data(), block.size())) > 0) {
      visit_block(directory.get(), path, {block.data(), static_cast<size_t>(size)});
    }
    if (size == -1 && errno != ENOENT && ::faccessat(parent, name, X_OK, 0) == 0) {
      const std::scoped_lock lock(mutex_);
      result_.unlisted.push_back(path);
    }
  }

  void visit_block(int directory, const std::string& path, std::string_view block) {
    uint64_t count = 0;
    while (!block.empty()) {
      const auto* entry = reinterpret_cast<const dirent64*>(block.data());
      block.remove_prefix(entry->d_reclen);
      const char* name = entry->d_name;
      if (name[0] == '.' && (name[1] == '\0' || (name[1] == '.' && name[2] == '\0'))) continue;
      ++count;
      const unsigned char type = entry->d_type != DT_UNKNOWN
                                     ? entry->d_type
                                     : IFTODT(sys::try_lstat(name, directory).value_or(sys::Stat{}).st_mode);
      if (type != DT_DIR && type != DT_SOCK && type != DT_FIFO) continue;
      const std::string child = sys::join_path(path, name);
      if (!stops_.contains(child) && note(child, type) && !hand_over(child)) read_directory(directory, name, child);
    }
    entries_ += count;
  }

  const std::set<std::string>& stops_;
  std::mutex mutex_;
  std::condition_variable more_;
  std::condition_variable done_;
  Strings queue_;
  std::atomic<size_t> queued_ = 0;
  std::atomic<uint64_t> entries_ = 0;
  size_t busy_ = 0;
  std::exception_ptr failure_;
  Walked result_;
};

}  // namespace

Walked walk(const Strings& roots, const std::set<std::string>& stops, const Progress& progress) {
  sys::set_descriptor_limit();
  return AuditWalker(stops).run(roots, progress);
}

}  // namespace hutch::inspect
