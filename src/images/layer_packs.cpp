#include "images/layer_packs.h"

#include <sys/sendfile.h>
#include <sys/xattr.h>

#include <array>
#include <boost/endian/conversion.hpp>
#include <map>

#include "plan/own_layers.h"
#include "sys/error.h"
#include "sys/walk.h"

// After its first line, a pack has entries: a kind, a name, the kind's own data, and attributes. A folder's data is its
// entries and an `end`. A number has 8 bytes, the lowest first, and a text has its length before it.
namespace hutch::images {
namespace {

constexpr std::string_view pack_start = "hutch layer 1\n";
constexpr size_t longest_pack_text = 65536;

enum class Packed : uint8_t { end, folder, file, hard_link, link, node };

void move_packed_bytes(int from, int to, uint64_t count) {
  while (count > 0) {
    const ssize_t moved = sys::must("copy a file of a layer", ::sendfile, to, from, nullptr, count);
    if (moved == 0) throw sys::Error("a packed layer is cut short");
    count -= moved;
  }
}

class PackWriter {
 public:
  explicit PackWriter(const sys::Path& file) : pack_(sys::open_exact(file, O_WRONLY | O_CREAT | O_EXCL, 0600)) {}

  bool visit(const sys::Found& found) {
    if (found.path == plan::below_link || found.path == plan::copied_files_list) return false;
    if (found.is_too_deep) sys::fail("pack a layer", ENAMETOOLONG);
    const mode_t mode = found.status.st_mode;
    if (found.is_directory()) {
      begin(Packed::folder, found);
      return true;
    }
    if (S_ISREG(mode)) {
      add_file(found);
      return false;
    }
    begin(S_ISLNK(mode) ? Packed::link : Packed::node, found);
    S_ISLNK(mode) ? add_text(sys::read_link(found.name, found.parent).value()) : add_number(mode & S_IFMT);
    add_attributes(-1, found.status);
    return false;
  }

  void leave(const sys::Found& folder, int opened) {
    add_number(static_cast<uint64_t>(Packed::end));
    add_attributes(opened, folder.status);
    flush();
  }

 private:
  void flush() { sys::write_all(pack_.get(), std::exchange(waiting_, "")); }

  void add_number(uint64_t number) {
    number = boost::endian::native_to_little(number);
    waiting_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }

  void add_text(std::string_view text) {
    add_number(text.size());
    waiting_ += text;
  }

  void begin(Packed kind, const sys::Found& found) {
    add_number(static_cast<uint64_t>(kind));
    add_text(found.path == "." ? "" : found.name);
  }

  void add_file(const sys::Found& found) {
    const off_t size = found.status.st_size;
    if (found.status.st_nlink > 1) {
      if (const auto [first, is_new] = linked_.try_emplace(found.status.st_ino, found.path); !is_new) {
        begin(Packed::hard_link, found);
        add_text(first->second);
        return;
      }
    }
    const sys::Fd file = sys::open_exact(found.name, O_RDONLY, 0, found.parent);
    begin(Packed::file, found);
    add_number(size);
    for (off_t at = 0; (at = ::lseek(file.get(), at, SEEK_DATA)) != -1;) {
      const off_t end = sys::must("pack a file", ::lseek, file.get(), at, SEEK_HOLE);
      add_number(end - at);
      add_number(at);
      flush();
      ::lseek(file.get(), at, SEEK_SET);
      move_packed_bytes(file.get(), pack_.get(), end - at);
      at = end;
    }
    if (errno != ENXIO) sys::fail("pack a file");
    add_number(0);
    add_attributes(file.get(), found.status);
  }

  // The runner's own user is 0, as in a sandbox with root.
  void add_attributes(int opened, const sys::Stat& status) {
    add_number(status.st_uid == ::geteuid() ? 0 : status.st_uid);
    add_number(status.st_gid == ::getegid() ? 0 : status.st_gid);
    add_number(status.st_mode & 07777);
    add_number(status.st_mtim.tv_sec);
    add_number(status.st_mtim.tv_nsec);
    const ssize_t listed = opened == -1 ? 0 : ::flistxattr(opened, scratch_.data(), scratch_.size());
    for (const auto& name : sys::split(scratch_.substr(0, std::max<ssize_t>(listed, 0)), '\0')) {
      const ssize_t size = ::fgetxattr(opened, name.c_str(), scratch_.data(), scratch_.size());
      if (size == -1) continue;
      add_text(name);
      add_text(scratch_.substr(0, size));
    }
    add_text("");
  }

  sys::Fd pack_;
  std::string waiting_{pack_start};
  std::string scratch_ = std::string(longest_pack_text, '\0');
  std::map<ino_t, std::string> linked_;
};

class PackReader {
 public:
  explicit PackReader(const sys::Path& file) : pack_(sys::open_exact(file, O_RDONLY)) {}

  void unpack(const sys::Path& layer) {
    if (bytes(pack_start.size()) != pack_start) throw sys::Error("a newer hutch has packed the layer; upgrade hutch");
    check(number() == static_cast<uint64_t>(Packed::folder) && text().empty());
    enter(sys::open_exact(layer.parent(), O_PATH).get(), layer.name());
    while (!folders_.empty()) read_entry();
  }

 private:
  static void check(bool is_right) {
    if (!is_right) throw sys::Error("a packed layer is damaged");
  }

  std::string bytes(uint64_t count) {
    check(count <= longest_pack_text);
    std::string found(count, '\0');
    check(sys::must("read a packed layer", ::read, pack_.get(), found.data(), count) == static_cast<ssize_t>(count));
    return found;
  }
  uint64_t number() { return boost::endian::load_little_u64(reinterpret_cast<const unsigned char*>(bytes(8).data())); }
  std::string text() { return bytes(number()); }

  void enter(int parent, const std::string& name) {
    check(folders_.size() <= sys::most_levels + 1);
    sys::must("unpack a folder", ::mkdirat, parent, name.c_str(), 0700);
    folders_.push_back(sys::open_exact(name, O_RDONLY | O_DIRECTORY, 0, parent));
  }

  void read_entry() {
    const uint64_t code = number();
    check(code <= static_cast<uint64_t>(Packed::node));
    const auto kind = static_cast<Packed>(code);
    const int parent = folders_.back().get();
    const std::string name = kind == Packed::end ? "." : text();
    check(name.find_first_of(std::string_view("/\0", 2)) == std::string::npos);
    check(folders_.size() > 1 || name != plan::below_link);
    switch (kind) {
      case Packed::end:
        read_attributes(parent, name, parent);
        folders_.pop_back();
        break;
      case Packed::folder:
        enter(parent, name);
        break;
      case Packed::file:
        read_file(parent, name);
        break;
      case Packed::hard_link:
        read_hard_link(parent, name);
        break;
      case Packed::link:
        sys::must("unpack a link", ::symlinkat, text().c_str(), parent, name.c_str());
        read_attributes(parent, name, -1, true);
        break;
      case Packed::node:
        // The one device that a sandbox can make is the mark of a removal.
        sys::must("unpack a file", ::mknodat, parent, name.c_str(), number() & S_IFMT, 0);
        read_attributes(parent, name, -1);
        break;
    }
  }

  void read_file(int parent, const std::string& name) {
    const sys::Fd file = sys::open_exact(name, O_WRONLY | O_CREAT | O_EXCL, 0600, parent);
    sys::must("unpack a file", ::ftruncate, file.get(), static_cast<off_t>(number()));
    for (uint64_t count = number(); count > 0; count = number()) {
      sys::must("unpack a file", ::lseek, file.get(), static_cast<off_t>(number()), SEEK_SET);
      move_packed_bytes(pack_.get(), file.get(), count);
    }
    read_attributes(parent, name, file.get());
  }

  void read_hard_link(int parent, const std::string& name) {
    const sys::Path first(text());
    const sys::Fd folder = sys::open_exact("." + first.parent().text(), O_PATH, 0, folders_.front().get());
    sys::must("unpack a link", ::linkat, folder.get(), first.name().c_str(), parent, name.c_str(), 0);
  }

  // The owner first, since changing it clears the others.
  void read_attributes(int parent, const std::string& name, int opened, bool is_link = false) {
    const auto user = static_cast<uid_t>(number());
    const auto group = static_cast<gid_t>(number());
    const auto mode = static_cast<mode_t>(number() & 07777);
    const timespec time{.tv_sec = static_cast<time_t>(number()), .tv_nsec = static_cast<long>(number())};
    if (::fchownat(parent, name.c_str(), user == 0 ? ::geteuid() : user, group == 0 ? ::getegid() : group,
                   AT_SYMLINK_NOFOLLOW) == -1)
      sys::fail(sys::format("give a file to {}:{}, which takes subordinate ids in /etc/subuid", user, group));
    for (std::string key = text(); !key.empty(); key = text()) {
      const std::string value = text();
      if (::fsetxattr(opened, key.c_str(), value.data(), value.size(), 0) == -1 && key.starts_with("user."))
        sys::fail("unpack an attribute");
    }
    if (!is_link) sys::must("unpack a mode", ::fchmodat, parent, name.c_str(), mode, 0);
    sys::must("unpack a time", ::utimensat, parent, name.c_str(), std::array{time, time}.data(), AT_SYMLINK_NOFOLLOW);
  }

  sys::Fd pack_;
  std::vector<sys::Fd> folders_;
};

}  // namespace

void pack_layer(const sys::Path& layer, const sys::Path& file) {
  PackWriter writer(file);
  sys::Walker{.visit = [&](const sys::Found& found) { return writer.visit(found); },
              .leave = [&](const sys::Found& folder, int opened) { writer.leave(folder, opened); }}
      .walk(AT_FDCWD, layer, ".");
}

void unpack_layer(const sys::Path& file, const sys::Path& layer) { PackReader(file).unpack(layer); }

}  // namespace hutch::images
