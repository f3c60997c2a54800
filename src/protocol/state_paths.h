#pragma once

#include <string>

// The layout of the state directory. Users' data lives at these names, so they never change.
namespace hutch::protocol {

// A reversible spelling of any text as a relative path that shares no prefix with another's.
std::string encode_as_path(std::string_view text);
std::string decode_from_path(std::string_view path);

// Holds `state/BASE/PATH` and `images/store/ENGINE`.
std::string project_state_directory(const std::string& state_directory, const std::string& project);

// Holds a directory for each draft, with `draft.json`, `upper`, `work` and `replaced`.
std::string drafts_directory(const std::string& state_directory);

}  // namespace hutch::protocol
