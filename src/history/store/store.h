#pragma once

#include "history/store/tree.h"
#include "sys/path.h"

namespace hutch::history {

// What a project's checkpoints share. Nothing is removed from it while another process has it open.
class Store {
 public:
  // The last snapshot of each kind, which tells the next what it need not read.
  enum class Cache : uint8_t { checkpoint, base };

  Store(const sys::Path& state_directory, const std::string& project);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  static std::string directory_of(const sys::Path& state_directory, const std::string& project);

  // False if another process has it open.
  bool try_alone();
  void share();

  // In bytes. It counts what no checkpoint needs any more too, until that is collected.
  [[nodiscard]] uint64_t usage() const;
  // Makes what this process has added count for others.
  void note_usage();
  void reset_usage(uint64_t bytes);

  struct Cached {
    ObjectId tree;
    bool is_from_this_boot = false;  // If not, a power failure may have cut its objects short.
    int64_t written = 0;
  };
  [[nodiscard]] Cached cached(Cache kind) const;
  void set_cached(Cache kind, const ObjectId& tree) const;

  // A draft's checkpoints are listed in its own directory. This has them kept.
  void note_draft(const std::string& name) const;
  [[nodiscard]] std::string drafts() const { return directory + "/drafts"; }
  [[nodiscard]] std::string runs() const { return directory + "/runs"; }

  sys::Path state_directory;
  std::string directory;
  Objects objects{directory + "/objects"};
  Trees trees{objects};

 private:
  sys::Fd lock_;
  uint64_t noted_bytes_ = 0;
};

// A file that holds a little of the disk, so that there is still room for records once a command has filled it.
void keep_spare_room(const std::string& directory, int64_t bytes);
// Runs `work` again, with that room, if the disk is full.
void with_spare_room(const std::string& directory, const std::function<void()>& work);

inline bool is_full_disk(int code) { return code == ENOSPC || code == EDQUOT; }

}  // namespace hutch::history
