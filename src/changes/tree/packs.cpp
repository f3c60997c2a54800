#include "changes/tree/packs.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <ranges>

#include "plan/names.h"
#include "sys/copy.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::changes {
namespace {

constexpr std::string_view unknown_boot = "unknown";
constexpr uint64_t small_pack_bytes = 8 * sys::mebibyte;

struct PackTrailer {
  // In which it was written, until it is known to be on the disk. Then it is all zeros.
  std::array<char, 36> boot{};
  uint32_t count = 0;
  std::array<char, 8> format{'h', 'u', 't', 'c', 'h', 'p', 'k', '1'};
};

static_assert(sizeof(PackRecord) == 40 && sizeof(PackTrailer) == 48 && std::endian::native == std::endian::little);

template <class Plain>
std::string_view stored_form(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

bool is_struck(const PackRecord& record) { return record.size > most_packed_bytes; }

}  // namespace

const std::string& boot_id() {
  static const std::string id(
      sys::trim(sys::try_read_file("/proc/sys/kernel/random/boot_id").value_or(std::string(unknown_boot))));
  return id;
}

Packs::Pack::Pack(std::string place) : path(std::move(place)), file(sys::open_file(path, O_RDONLY)) {
  PackTrailer trailer;
  const int64_t end = sys::stat_of(file.get()).st_size - static_cast<int64_t>(sizeof(trailer));
  const std::string tail = end < 0 ? "" : read_at(file.get(), end, sizeof(trailer));
  if (tail.size() != sizeof(trailer) || !tail.ends_with(stored_form(trailer.format))) return;
  std::memcpy(static_cast<void*>(&trailer), tail.data(), sizeof(trailer));
  records_offset = end - static_cast<int64_t>(trailer.count * sizeof(PackRecord));
  if (records_offset < 0) return;
  records.resize(trailer.count);
  if (sys::must("read " + path, ::pread, file.get(), records.data(), end - records_offset, records_offset) !=
      end - records_offset)
    sys::fail("read " + path, EIO);

  // A power failure can leave holes in a file that has its end, and later checkpoints must not count on those.
  if (trailer.boot[0] == 0 || boot_id() == unknown_boot || stored_form(trailer.boot) == boot_id()) return;
  bool is_noted = true;
  for (const auto& record : records) is_noted &= is_struck(record) || read(record) || strike(record);
  if (is_noted) std::ignore = overwrite(end, stored_form(PackTrailer().boot));
}

const PackRecord* Packs::Pack::find(const Digest& digest) const {
  const auto found = std::ranges::lower_bound(records, digest, std::less<>(), &PackRecord::digest);
  return found != records.end() && found->digest == digest && !is_struck(*found) ? &*found : nullptr;
}

std::optional<std::string> Packs::Pack::read(const PackRecord& record) const {
  std::string bytes = read_at(file.get(), record.offset, record.size);
  if (bytes.size() != record.size || digest_of(bytes) != record.digest) return std::nullopt;
  return bytes;
}

bool Packs::Pack::strike(const PackRecord& record) {
  const size_t index = &record - records.data();
  records[index].size = UINT32_MAX;
  return overwrite(records_offset + static_cast<int64_t>(index * sizeof(record)), stored_form(record));
}

bool Packs::Pack::overwrite(int64_t offset, std::string_view bytes) const {
  const sys::Fd writable = sys::try_open(AT_FDCWD, path, O_WRONLY);
  return writable && sys::attempt(::pwrite, writable.get(), bytes.data(), bytes.size(), offset) == std::ssize(bytes);
}

Packs::Packs(std::string directory, std::string unnamed)
    : directory_(std::move(directory)), unnamed_(std::move(unnamed)) {
  refresh();
}

bool Packs::refresh() {
  const size_t known = packs_.size();
  for (const auto& entry : sys::list_directory(directory_))
    packs_.try_emplace(entry.name, directory_ + "/" + entry.name);
  return packs_.size() > known;
}

const PackRecord* Packs::first_record_of(const Digest& digest) const {
  for (const auto& [name, pack] : packs_) {
    if (const PackRecord* record = pack.find(digest)) return record;
  }
  return nullptr;
}

std::optional<int64_t> Packs::size_of(const Digest& digest) const {
  const PackRecord* record = first_record_of(digest);
  return record != nullptr ? std::optional<int64_t>(record->size) : std::nullopt;
}

std::optional<std::string> Packs::read(const Digest& digest) const {
  for (const auto& [name, pack] : packs_) {
    const PackRecord* record = pack.find(digest);
    if (auto bytes = record != nullptr ? pack.read(*record) : std::nullopt) return bytes;
  }
  return std::nullopt;
}

void Packs::forget_if_damaged(const Digest& digest) {
  for (auto& [name, pack] : packs_) {
    if (const PackRecord* record = pack.find(digest); record != nullptr && !pack.read(*record)) pack.strike(*record);
  }
}

uint64_t Packs::sweep(const IsKept& is_kept, uint64_t tolerance) {
  // Each pack slows each search a little, so beyond this many the small ones are joined.
  constexpr size_t most_packs = 32;
  // First, since it needs no room, and makes some.
  std::erase_if(packs_, [&](const auto& named) {
    const auto is_needed = [&](const PackRecord& record) { return is_kept(id_of(record.digest)); };
    return std::ranges::none_of(named.second.records, is_needed) && ::unlink(named.second.path.c_str()) == 0;
  });
  Strings due;
  uint64_t all_waste = 0;
  uint64_t left = 0;
  for (const auto& [name, pack] : packs_) {
    const uint64_t size = pack.records_offset + (pack.records.size() * sizeof(PackRecord));
    uint64_t waste = size;
    for (const auto& record : pack.records) {
      if (is_kept(id_of(record.digest)) && first_record_of(record.digest) == &record)
        waste -= std::min<uint64_t>(waste, record.size + sizeof(record));
    }
    all_waste += waste;
    if (waste > std::min(size / 4, tolerance - left) || (packs_.size() > most_packs && size < small_pack_bytes)) {
      due.push_back(name);
    } else {
      left += waste;
    }
  }
  try {
    rewrite(due, is_kept);
  } catch (const sys::Error& error) {
    if (error.code() != ENOSPC && error.code() != EDQUOT && error.code() != EFBIG) throw;
    left = all_waste;
  }
  return left;
}

void Packs::copy_kept(const std::string& name, PackWriter& writer, const IsKept& is_kept) const {
  const auto own = packs_.find(name);
  const auto is_in_an_earlier_pack = [&](const Digest& digest) {
    return std::any_of(packs_.begin(), own, [&](const auto& named) {
      const PackRecord* record = named.second.find(digest);
      return record != nullptr && named.second.read(*record);
    });
  };
  std::vector<PackRecord> records = own->second.records;
  std::ranges::sort(records, {}, &PackRecord::offset);
  for (const auto& record : records) {
    if (is_struck(record) || !is_kept(id_of(record.digest)) || is_in_an_earlier_pack(record.digest)) continue;
    if (const auto bytes = own->second.read(record)) writer.add(record.digest, *bytes);
  }
}

// A few at a time, so that it needs little room.
void Packs::rewrite(const Strings& names, const IsKept& is_kept) {
  for (auto next = names.begin(); next != names.end(); refresh()) {
    const auto first = next;
    PackWriter writer(*this, true);
    for (uint64_t bytes = 0; next != names.end() && bytes < small_pack_bytes; ++next) {
      copy_kept(*next, writer, is_kept);
      bytes += packs_.at(*next).records_offset;
    }
    writer.finish();
    // An object that two packs have is kept in one, which must be on the disk as well.
    for (const auto& [name, pack] : packs_) {
      if (!std::binary_search(first, names.end(), name)) sys::must("save " + pack.path, ::fsync, pack.file.get());
    }
    sys::must("save " + directory_, ::fsync, sys::open_file(directory_, O_RDONLY | O_DIRECTORY).get());
    for (const auto& name : std::ranges::subrange(first, next)) ::unlink(packs_.extract(name).mapped().path.c_str());
  }
}

PackWriter::~PackWriter() {
  if (file_) ::unlink(temporary_.c_str());
}

void PackWriter::add(const Digest& digest, std::string_view bytes) {
  constexpr size_t most_waiting_bytes = 256 << 10;
  // So that dropping one object never means copying gigabytes.
  constexpr size_t most_bytes_of_a_pack = 128 * sys::mebibyte;
  if (!records_.try_emplace(digest, PackRecord{digest, size_, static_cast<uint32_t>(bytes.size())}).second) return;
  waiting_ += bytes;
  size_ += bytes.size();
  if (waiting_.size() >= most_waiting_bytes) flush();
  if (size_ >= most_bytes_of_a_pack) finish();
}

void PackWriter::flush() {
  if (!file_) {
    sys::make_directories(packs_.unnamed_);
    temporary_ = packs_.unnamed_ + "/" + plan::generate_name("pack");
    file_ = sys::open_file(temporary_, O_WRONLY | O_CREAT | O_EXCL, 0600);
  }
  sys::write_all(file_.get(), waiting_);
  waiting_.clear();
}

void PackWriter::finish() {
  if (records_.empty()) return;
  for (const auto& [digest, record] : records_) waiting_ += stored_form(record);
  PackTrailer trailer{.count = static_cast<uint32_t>(records_.size())};
  if (!is_durable_) boot_id().copy(trailer.boot.data(), trailer.boot.size());
  waiting_ += stored_form(trailer);
  flush();
  if (is_durable_) sys::must("save a pack", ::fsync, file_.get());
  sys::make_directories(packs_.directory_);
  const std::string name = packs_.directory_ + "/" + plan::generate_name("pack");
  if (const int error = sys::rename_to_free_name(AT_FDCWD, temporary_, AT_FDCWD, name)) sys::fail("keep a pack", error);
  finished_bytes += size_ + (records_.size() * sizeof(PackRecord));
  file_ = {};
  size_ = 0;
  records_.clear();
}

}  // namespace hutch::changes
