#pragma once

#include "plan/lending.h"

// The JSON file in which an agent keeps its login. It may keep more there, such as its MCP servers' logins.
namespace hutch::settings {

bool holds_stand_ins(std::string_view text);

// True if `text` has a real login where `stand_ins` would go.
bool has_own_login(std::string_view text, std::string_view stand_ins);

// With the other logins of `text`. Nothing if there is neither.
std::optional<std::string> with_stand_ins(std::string_view text, std::string_view stand_ins);

void place_stand_ins(const plan::LoginFile& file);

}  // namespace hutch::settings
