#include "changes/tree/objects.h"

#include <cstdio>

#include "plan/names.h"
#include "sys/copy.h"
#include "sys/error.h"
#include "sys/format.h"

namespace hutch::changes {

Packs& Objects::packs() const { return packs_ ? *packs_ : packs_.emplace(directory_ + ".packs", unnamed()); }

bool Objects::is_known_packed(const ObjectId& id) const {
  const auto digest = digest_in(id);
  return digest && packs().size_of(*digest);
}

std::optional<Digest> Objects::find_packed(const ObjectId& id) const {
  const auto digest = digest_in(id);
  if (!digest || packs().size_of(*digest)) return digest;
  // Another process may have added the pack, and then the record that led here.
  return !sys::try_lstat(path_of(id)) && packs().refresh() && packs().size_of(*digest) ? digest : std::nullopt;
}

bool Objects::has(const ObjectId& id, int64_t size) const {
  if (size <= most_packed_bytes && is_known_packed(id)) return true;
  const auto status = sys::try_lstat(path_of(id));
  return status && S_ISREG(status->st_mode) && status->st_size == size;
}

std::optional<int64_t> Objects::size_of(const ObjectId& id) const {
  if (const auto digest = find_packed(id)) return packs().size_of(*digest);
  const auto status = sys::try_lstat(path_of(id));
  return status ? std::optional(status->st_size) : std::nullopt;
}

uint64_t Objects::room_of(const ObjectId& id, int64_t size) const {
  return is_known_packed(id) ? size + sizeof(PackRecord) : on_disk(size);
}

bool Objects::is_intact(const ObjectId& id) const {
  return !id.empty() && (unpack(id) || hash_of_file(path_of(id)) == id);
}

void Objects::forget_if_damaged(const ObjectId& id) {
  if (const auto digest = find_packed(id)) packs().forget_if_damaged(*digest);
  if (hash_of_file(path_of(id)) != id) ::unlink(path_of(id).c_str());
}

std::optional<std::string> Objects::unpack(const ObjectId& id) const {
  const auto digest = find_packed(id);
  return digest ? packs().read(*digest) : std::nullopt;
}

std::string Objects::read(const ObjectId& id) const {
  if (auto bytes = unpack(id)) return *std::move(bytes);
  if (!is_known_packed(id) || sys::try_lstat(path_of(id))) {
    std::string bytes = sys::read_file(path_of(id), SIZE_MAX);
    if (hash_of_text(bytes) == id) return bytes;
  }
  throw sys::Error(sys::format("{} is damaged", path_of(id)), EBADMSG);
}

uint64_t Objects::keep_only(const IsKept& is_kept, uint64_t tolerance) {
  for (const auto& entry : sys::list_directory(directory_)) {
    if (!is_kept(entry.name)) ::unlink(path_of(entry.name).c_str());
  }
  sys::remove_tree(unnamed());
  packs().refresh();
  return packs().sweep(is_kept, tolerance);
}

ObjectId Objects::add_bytes(std::string_view bytes) {
  ObjectId id = hash_of_text(bytes);
  const auto size = static_cast<int64_t>(bytes.size());
  if (is_known_packed(id)) return id;
  if (const sys::Fd file = sys::try_open(AT_FDCWD, path_of(id), O_WRONLY | O_CREAT | O_EXCL, 0, 0400)) {
    added_bytes += on_disk(size);
    sys::write_all(file.get(), bytes);
  } else if (!has(id, size)) {
    add_through_copy([&](int copy) {
      sys::write_all(copy, bytes);
      return Hashed{id, size};
    });
  }
  return id;
}

Hashed Objects::add_file(int file, int64_t size) {
  if (size <= most_packed_bytes) {
    const std::string bytes = read_at(file, 0, size);
    return {add_bytes(bytes), std::ssize(bytes)};
  }
  // The hash is of the copy, since the file may be changing.
  return add_through_copy([&](int copy) {
    sys::copy_bytes(file, copy, size, "store a file");
    return hash_up_to(copy, size);
  });
}

Hashed Objects::add_through_copy(const std::function<Hashed(int copy)>& fill) {
  sys::make_directories(directory_);
  sys::make_directories(unnamed());
  const std::string name = unnamed() + "/" + plan::generate_name("copy");
  const sys::Fd copy = sys::open_file(name, O_RDWR | O_CREAT | O_EXCL, 0400);
  try {
    Hashed added = fill(copy.get());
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
