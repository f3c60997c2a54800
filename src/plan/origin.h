#pragma once

#include <cstdint>
#include <string>

namespace hutch::plan {

// Who asked for a part of the plan.
struct Origin {
  enum class Kind : uint8_t { flag, profile, hutch };

  static Origin flag(std::string words) { return {Kind::flag, std::move(words)}; }
  static Origin profile(const std::string& name) { return {Kind::profile, "profile " + name}; }
  // One of hutch's own rules.
  static Origin hutch(std::string words = "hutch itself") { return {Kind::hutch, std::move(words)}; }

  [[nodiscard]] bool is_flag() const { return kind == Kind::flag; }
  // A saved option overrules a profile as its flag would, but a path that has gone since is no error.
  [[nodiscard]] bool is_option() const { return is_flag() || is_saved; }
  auto operator<=>(const Origin&) const = default;
  void fields(auto& each) { each(kind, text, is_saved); }

  Kind kind = Kind::hutch;
  std::string text;  // For people: "--ro", or "profile node".
  bool is_saved = false;
};

}  // namespace hutch::plan
