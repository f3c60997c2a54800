#include "plan/image_pin.h"

#include <dirent.h>

#include <boost/json.hpp>

#include "plan/state_paths.h"
#include "plan/stored_image.h"
#include "sys/error.h"

namespace hutch::plan {
namespace {

sys::Path pinners_directory(const sys::Path& state_directory) { return images_directory(state_directory) / "pinners"; }

// Root's changes are named after their image.
std::optional<ImagePin> pin_of_changes(const sys::Path& own_state, const sys::FileTree& files) {
  const sys::Path roots = root_changes_directory(own_state);
  std::optional<ImagePin> latest;
  for (const auto& entry : files.list(roots)) {
    if (is_image_digest(entry.name) &&
        (!latest || files.inspect(roots / entry.name).changed > files.inspect(roots / latest->digest).changed))
      latest = ImagePin{.digest = entry.name};
  }
  return latest;
}

void add_pins_below(const sys::Path& top, int levels, std::map<std::string, Strings>& pins) {
  for (const auto& entry : sys::try_list_directory(top)) {
    if (entry.type != DT_DIR) continue;
    const sys::Path folder = top / entry.name;
    try {
      if (const auto pin = read_image_pin(folder)) {
        pins[pin->digest].push_back(folder);
      } else if (levels > 1) {
        add_pins_below(folder, levels - 1, pins);
      }
    } catch (const sys::Error& error) {
      sys::refuse_to_guess(folder, error.code());
    }
  }
}

}  // namespace

std::optional<ImagePin> read_image_pin(const sys::Path& own_state, const sys::FileTree& files) {
  const sys::Path file = own_state / image_pin_name;
  const std::string text = files.read(file, sys::mebibyte).value_or("");
  if (text.empty()) return pin_of_changes(own_state, files);
  boost::system::error_code error;
  const boost::json::value record = boost::json::parse(text, error);
  const auto field = [&](const char* key) {
    const boost::json::value* value = record.is_object() ? record.get_object().if_contains(key) : nullptr;
    return value != nullptr && value->is_string() ? std::string(value->get_string()) : "";
  };
  ImagePin pin{.digest = field("digest"), .name = field("name"), .origin = field("origin")};
  if (!is_image_digest(pin.digest) || (!pin.origin.empty() && !is_image_reference(pin.origin)))
    throw sys::Error(sys::format("{} is damaged, so the sandbox's image is unknown; make a new sandbox", file));
  return pin;
}

void write_image_pin(const sys::Path& state_directory, const sys::Path& own_state, const ImagePin& pin) {
  sys::make_directories(pinners_directory(state_directory) / encode_as_path(own_state.parent().parent()));
  const sys::Path file = own_state / image_pin_name;
  if (sys::try_lstat(file).value_or(sys::Stat{}).st_size != 0) return;
  sys::make_directories(own_state);
  const boost::json::object record{{"digest", pin.digest}, {"name", sys::as_utf8(pin.name)}, {"origin", pin.origin}};
  sys::replace_file(file, boost::json::serialize(record) + "\n", false);
}

std::map<std::string, Strings> find_image_pins(const sys::Path& state_directory) {
  Strings tops = encoded_names_in(pinners_directory(state_directory));
  // A runner of an earlier release left no record.
  if (const sys::Path usual = state_directory / "v1/runner"; !sys::contains(tops, usual)) tops.push_back(usual);
  std::map<std::string, Strings> pins;
  for (const auto& top : tops) add_pins_below(sys::Path(top), 3, pins);
  return pins;
}

}  // namespace hutch::plan
