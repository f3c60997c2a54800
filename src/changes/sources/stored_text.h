#pragma once

#include <boost/json/value.hpp>

#include "sys/text.h"

// Paths are arbitrary bytes, and must come back from the JSON records exactly.
namespace hutch::changes {

std::string stored(std::string_view bytes);
std::string restored(const boost::json::value& value);

boost::json::array all_stored(const auto& paths) {
  boost::json::array array;
  for (const auto& path : paths) array.emplace_back(stored(path));
  return array;
}

template <class Container>
Container all_restored(const boost::json::value& array) {
  Container paths;
  for (const auto& item : array.as_array()) paths.insert(paths.end(), restored(item));
  return paths;
}

}  // namespace hutch::changes
