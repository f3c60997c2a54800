#include "planner/image/image_files.h"

#include "sys/error.h"

namespace hutch::planner {

sys::Path ImageFiles::on_host(const sys::Path& path) const {
  for (const auto& layer : layers_) {
    sys::Path place = path.moved(sys::Path("/"), layer);
    const sys::Resolved folder = facts_.files.resolve(place.parent());
    if (!folder.is_directory() || !folder.links.empty()) continue;
    const sys::Node& node = facts_.files.inspect(place);
    if (node.error == 0) return S_ISCHR(node.mode) ? sys::Path() : place;  // That marks a removal.
  }
  return {};
}

const sys::Node& ImageFiles::inspect(const sys::Path& path) const {
  const sys::Path place = on_host(path);
  return place.empty() ? absent_ : facts_.files.inspect(place);
}

std::optional<std::string> ImageFiles::read(const std::string& file, size_t limit) const {
  const sys::Resolved found = resolve(file);
  // A live run with --root could put a link there at any moment.
  return found.is_file() && inspect(found.path).size <= limit ? facts_.read_exactly(on_host(found.path)) : std::nullopt;
}

int ImageFiles::check_access(const sys::Path& path, int mode) const {
  const sys::Path place = on_host(path);
  return place.empty() ? ENOENT : facts_.files.check_access(place, mode);
}

std::vector<sys::DirectoryEntry> ImageFiles::list(const std::string& directory) const {
  sys::fail("list the image's " + directory, ENOTSUP);
}

std::string ImageFiles::read_part(const sys::Path& file, uint64_t /*offset*/, size_t /*size*/) const {
  sys::fail("read a part of the image's " + file.text(), ENOTSUP);
}

}  // namespace hutch::planner
