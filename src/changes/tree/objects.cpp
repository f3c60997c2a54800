#include "changes/tree/objects.h"

#include <sodium.h>

#include <array>
#include <cstdio>

#include "plan/names.h"
#include "sys/copy.h"
#include "sys/error.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

constexpr int64_t block_bytes = int64_t{1} << 20;

class Hash {
 public:
  Hash() {
    if (::sodium_init() < 0) throw sys::Error("cannot start libsodium");
    ::crypto_generichash_init(&state_, nullptr, 0, crypto_generichash_BYTES);
  }

  Hash& add(std::string_view bytes) {
    ::crypto_generichash_update(&state_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    return *this;
  }

  ObjectId finish() {
    std::array<unsigned char, crypto_generichash_BYTES> digest{};
    ::crypto_generichash_final(&state_, digest.data(), digest.size());
    std::array<char, (2 * crypto_generichash_BYTES) + 1> text{};
    return ::sodium_bin2hex(text.data(), text.size(), digest.data(), digest.size());
  }

 private:
  crypto_generichash_state state_{};
};

Objects::Added hash_up_to(int file, int64_t size) {
  Hash hash;
  size = for_each_block(file, size, [&](std::string_view block) { hash.add(block); });
  return {hash.finish(), size};
}

}  // namespace

int64_t for_each_block(int file, int64_t size, const std::function<void(std::string_view)>& take) {
  std::string block(std::min(size, block_bytes), '\0');
  int64_t done = 0;
  while (done < size) {
    const ssize_t got = sys::must("read a file", ::pread, file, block.data(), std::min(size - done, block_bytes), done);
    if (got == 0) break;
    take(std::string_view(block).substr(0, got));
    done += got;
  }
  return done;
}

ObjectId hash_of_text(std::string_view text) { return Hash().add(text).finish(); }

ObjectId hash_of_file(const std::string& path) {
  const sys::Fd file = sys::try_open_exact(path, O_RDONLY | O_NONBLOCK);
  const sys::Stat status = file ? sys::stat_of(file.get()) : sys::Stat{};
  return S_ISREG(status.st_mode) ? hash_up_to(file.get(), status.st_size).id : "";
}

bool Objects::has(const ObjectId& id, int64_t size) const {
  const auto status = sys::try_lstat(path_of(id));
  return status && S_ISREG(status->st_mode) && status->st_size == size;
}

bool Objects::is_intact(const ObjectId& id) const { return !id.empty() && hash_of_file(path_of(id)) == id; }

std::string Objects::read(const ObjectId& id) const {
  std::string bytes = sys::read_file(path_of(id), SIZE_MAX);
  if (Hash().add(bytes).finish() != id) throw sys::Error(sys::format("{} is damaged", path_of(id)), EBADMSG);
  return bytes;
}

ObjectId Objects::add_bytes(std::string_view bytes) {
  ObjectId id = Hash().add(bytes).finish();
  const auto size = static_cast<int64_t>(bytes.size());
  if (const sys::Fd file = sys::try_open(AT_FDCWD, path_of(id), O_WRONLY | O_CREAT | O_EXCL, 0, 0400)) {
    added_bytes += on_disk(size);
    sys::write_all(file.get(), bytes);
  } else if (!has(id, size)) {
    add_through_copy([&](int copy) {
      sys::write_all(copy, bytes);
      return Added{id, size};
    });
  }
  return id;
}

Objects::Added Objects::add_file(int file, int64_t size) {
  constexpr int64_t most_unshared_bytes = 65536;
  if (size <= most_unshared_bytes) {
    std::string bytes;
    size = for_each_block(file, size, [&](std::string_view block) { bytes += block; });
    return {add_bytes(bytes), size};
  }
  // The hash is of the copy, since the file may be changing.
  return add_through_copy([&](int copy) {
    sys::copy_bytes(file, copy, size, "store a file");
    return hash_up_to(copy, size);
  });
}

Objects::Added Objects::add_through_copy(const std::function<Added(int copy)>& fill) {
  sys::make_directories(directory_);
  sys::make_directories(unnamed());
  const std::string name = unnamed() + "/" + plan::generate_name("copy");
  const sys::Fd copy = sys::open_file(name, O_RDWR | O_CREAT | O_EXCL, 0400);
  try {
    Added added = fill(copy.get());
    if (has(added.id, added.size)) {
      ::unlink(name.c_str());
    } else {
      sys::must("store a file", ::rename, name.c_str(), path_of(added.id).c_str());
      added_bytes += on_disk(added.size);
    }
    return added;
  } catch (const sys::Error&) {
    ::unlink(name.c_str());
    throw;
  }
}

bool Objects::add_from(const Objects& other, const ObjectId& id) {
  const auto share = [&] { return ::link(other.path_of(id).c_str(), path_of(id).c_str()) == 0 || errno == EEXIST; };
  return share() || (::mkdir(directory_.c_str(), 0700) == 0 && share());
}

}  // namespace hutch::changes
