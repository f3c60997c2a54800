#pragma once

#include "changes/tree/trees.h"
#include "sys/path.h"

namespace hutch::changes {

// What a project's checkpoints and drafts share. Nothing is removed from it while another process has it open.
class ContentStore {
 public:
  // Git needs several times a file's size in memory to merge it.
  static constexpr int64_t most_merged_bytes = int64_t{8} << 20;

  ContentStore(const sys::Path& state_directory, const std::string& project);
  ContentStore(const ContentStore&) = delete;
  ContentStore& operator=(const ContentStore&) = delete;
  ~ContentStore() = default;

  // False if another process has it open.
  bool try_alone();
  void share();

  // In bytes. It counts what no checkpoint needs any more too, until that is collected.
  [[nodiscard]] uint64_t usage() const;
  [[nodiscard]] uint64_t room_within(uint64_t size) const { return size - std::min(size, usage()); }
  // Makes what this process has added count for others.
  void note_usage();
  // The same in the middle of long work, once there is enough to be worth it.
  void note_much_usage();
  void reset_usage(uint64_t bytes);

  // The last snapshot, which tells the next what it need not read.
  struct Cached {
    ObjectId tree;
    bool is_from_this_boot = false;  // If not, a power failure may have cut its objects short.
    int64_t written = 0;
  };
  [[nodiscard]] Cached cached() const;
  void set_cached(const ObjectId& tree) const;

  // A draft's trees are listed in its own directory. This has them kept.
  void note_draft(const std::string& name) const;
  [[nodiscard]] std::string drafts() const { return directory + "/drafts"; }
  [[nodiscard]] std::string runs() const { return directory + "/runs"; }
  [[nodiscard]] std::string layers() const { return directory + "/layers"; }
  [[nodiscard]] std::string journal() const { return directory + "/journal"; }

  // The file that has a regular file's bytes, unless they are in a pack. Empty if they were not kept.
  [[nodiscard]] std::string place_of(const Entry& entry) const;
  [[nodiscard]] bool is_lost(const Entry& entry) const {
    return entry.is_regular() && entry.file.empty() && !unpack(entry) && !sys::try_lstat(place_of(entry));
  }
  // Nothing unless a pack has its bytes.
  [[nodiscard]] std::optional<std::string> unpack(const Entry& entry) const {
    return entry.is_regular() && entry.has_object() ? objects.unpack(entry.content) : std::nullopt;
  }
  // Empty if it has gone.
  [[nodiscard]] sys::Fd open(const Entry& entry) const;
  // A link's is its target, and anything else's is empty. Throws past the limit.
  [[nodiscard]] std::string text_of(const Entry& entry, size_t limit = 64 * sys::mebibyte) const;
  [[nodiscard]] bool is_binary(const Entry& entry) const;
  // The same mode and content.
  [[nodiscard]] bool are_same(const Entry& one, const Entry& other) const;

  Entry add_text(std::string_view text, mode_t mode = S_IFREG | 0644);
  // The same entry with its bytes in the store.
  Entry add(Entry entry);

  sys::Path state_directory;
  std::string project;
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

}  // namespace hutch::changes
