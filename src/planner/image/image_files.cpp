#include "planner/image/image_files.h"

#include "sys/error.h"

namespace hutch::planner {

ImageFiles::ImageFiles(const Facts& facts, sys::Paths layers) : facts_(facts) {
  std::erase_if(layers, [&](const sys::Path& layer) { return !S_ISDIR(facts.files.inspect(layer).mode); });
  places_[sys::Path("/")] = std::move(layers);
}

const sys::Paths& ImageFiles::on_host(const sys::Path& path) const {
  if (const auto known = places_.find(path); known != places_.end()) return known->second;
  sys::Paths places;
  for (const auto& folder : on_host(path.parent())) {
    if (!S_ISDIR(facts_.files.inspect(folder).mode)) break;
    sys::Path place = folder / path.name();
    const sys::Node& node = facts_.files.inspect(place);
    if (node.error == ENOENT) continue;
    // A device marks a removal.
    if (node.error != 0 || S_ISCHR(node.mode)) break;
    if (!places.empty() && (!S_ISDIR(node.mode) || facts_.is_opaque(places.back()))) break;
    places.push_back(std::move(place));
    if (!S_ISDIR(node.mode)) break;
  }
  return places_[path] = std::move(places);
}

const sys::Node& ImageFiles::inspect(const sys::Path& path) const {
  const sys::Paths& places = on_host(path);
  return places.empty() ? absent_ : facts_.files.inspect(places[0]);
}

std::optional<std::string> ImageFiles::read(const std::string& file, size_t limit) const {
  const sys::Resolved found = resolve(file);
  if (!found.is_file() || inspect(found.path).size > limit) return std::nullopt;
  // A live run with --root could put a link there at any moment.
  return facts_.read_exactly(on_host(found.path).at(0));
}

int ImageFiles::check_access(const sys::Path& path, int mode) const {
  const sys::Paths& places = on_host(path);
  return places.empty() ? ENOENT : facts_.files.check_access(places[0], mode);
}

std::vector<sys::DirectoryEntry> ImageFiles::list(const std::string& directory) const {
  sys::fail("list the image's " + directory, ENOTSUP);
}

std::string ImageFiles::read_part(const sys::Path& file, uint64_t /*offset*/, size_t /*size*/) const {
  sys::fail("read a part of the image's " + file.text(), ENOTSUP);
}

}  // namespace hutch::planner
