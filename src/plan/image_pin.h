#pragma once

#include <map>

#include "sys/file_tree.h"

// A sandbox with state of its own stays on the image that it began on, and so does any copy of that state.
namespace hutch::plan {

constexpr std::string_view image_pin_name = "image-pin";

struct ImagePin {
  std::string digest;
  std::string name;    // As it was asked for. Empty in a state from before there were pins.
  std::string origin;  // The reference that fetches that very image, if there is one.
};

// Throws if the pin is damaged.
std::optional<ImagePin> read_image_pin(const sys::Path& own_state, const sys::FileTree& files = sys::HostFiles());

// From then on the store heeds the pins that are up to three levels below the folder that is two above `own_state`.
// That is the runner's state, so a copy in there needs no record of its own, and a pin lapses with its folder.
void write_image_pin(const sys::Path& state_directory, const sys::Path& own_state, const ImagePin& pin);

// The folders that pin each digest.
std::map<std::string, Strings> find_image_pins(const sys::Path& state_directory);

}  // namespace hutch::plan
