#pragma once

#include <map>
#include <vector>

#include "changes/tree/hash.h"
#include "sys/fd.h"

// Making a file costs several times what reading a small one does, so many small objects share a file: a pack. It has
// their bytes, a record of each in the order of their digests, and a trailer. It gets its name only once it is whole.
namespace hutch::changes {

constexpr int64_t most_packed_bytes = 65536;

struct PackRecord {
  Digest digest{};
  uint32_t offset = 0;
  uint32_t size = 0;  // Over `most_packed_bytes` once the bytes have been found damaged.
};

using IsKept = std::function<bool(const ObjectId&)>;

class PackWriter;

// The packs in a folder. Threads may share the const calls.
class Packs {
 public:
  // `unnamed` is where files wait for their names.
  Packs(std::string directory, std::string unnamed);

  // Opens those that have been added since. False if there are none.
  bool refresh();

  [[nodiscard]] std::optional<int64_t> size_of(const Digest& digest) const;
  // Nothing unless it is intact.
  [[nodiscard]] std::optional<std::string> read(const Digest& digest) const;
  void forget_if_damaged(const Digest& digest);

  // Writes packs anew without what isn't kept, unless that is a small part of them, and within `tolerance` bytes in
  // all. Returns how many such bytes are left. No other process may have the packs open.
  uint64_t sweep(const IsKept& is_kept, uint64_t tolerance);

 private:
  friend class PackWriter;

  struct Pack {
    std::string path;
    sys::Fd file;
    int64_t records_offset = 0;
    std::vector<PackRecord> records;  // None if the file is cut short.

    explicit Pack(std::string place);
    [[nodiscard]] const PackRecord* find(const Digest& digest) const;
    [[nodiscard]] std::optional<std::string> read(const PackRecord& record) const;
    // False if the file could not be told.
    bool strike(const PackRecord& record);
    [[nodiscard]] bool overwrite(int64_t offset, std::string_view bytes) const;
  };

  [[nodiscard]] const PackRecord* first_record_of(const Digest& digest) const;
  void copy_kept(const std::string& name, PackWriter& writer, const IsKept& is_kept) const;
  void rewrite(const std::vector<std::string>& names, const IsKept& is_kept);

  std::string directory_;
  std::string unnamed_;
  std::map<std::string, Pack> packs_;
};

// Makes packs, for one thread. What it has not finished is removed with it.
class PackWriter {
 public:
  // Only a `durable` one is sure to survive a power failure.
  explicit PackWriter(const Packs& packs, bool is_durable = false) : packs_(packs), is_durable_(is_durable) {}
  PackWriter(const PackWriter&) = delete;
  PackWriter& operator=(const PackWriter&) = delete;
  ~PackWriter();

  void add(const Digest& digest, std::string_view bytes);
  // Nothing that was added may be named in a record before this.
  void finish();

  uint64_t finished_bytes = 0;

 private:
  void flush();

  const Packs& packs_;
  bool is_durable_;
  std::string temporary_;
  sys::Fd file_;
  std::string waiting_;
  uint32_t size_ = 0;
  std::map<Digest, PackRecord> records_;
};

// It differs after each restart of the machine.
const std::string& boot_id();

}  // namespace hutch::changes
