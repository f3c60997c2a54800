#include "plan/stored_image.h"

#include "plan/state_paths.h"

namespace hutch::plan {

bool is_image_digest(std::string_view text) {
  return text.starts_with("sha256:") && text.size() == 71 &&
         text.find_first_not_of("0123456789abcdef", 7) == std::string_view::npos;
}

bool is_image_reference(std::string_view text) {
  constexpr std::string_view characters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:/@";
  constexpr size_t most_bytes = 255 + 129 + 72;  // A name, a tag and a digest.
  return !text.empty() && text.size() <= most_bytes && std::isalnum(static_cast<unsigned char>(text[0])) != 0 &&
         text.find_first_not_of(characters) == std::string_view::npos;
}

std::string archive_version(const sys::Node& archive) { return sys::format("{} {}", archive.size, archive.changed); }

sys::Path image_name_record(const sys::Path& state_directory, const std::string& name) {
  return images_directory(state_directory) / "names" / encode_as_path(name);
}

sys::Path image_origin_record(const sys::Path& state_directory, const std::string& digest) {
  return images_directory(state_directory) / "origins" / digest;
}

sys::Paths image_layers(const sys::Path& stored, const sys::FileTree& files) {
  sys::Paths layers;
  for (const auto& key : sys::split(files.read(stored / "layers", sys::mebibyte).value_or(""), '\n'))
    layers.push_back(stored.parent() / "layers" / key / "files");
  if (layers.empty()) layers.push_back(stored / "rootfs");
  return layers;
}

}  // namespace hutch::plan
