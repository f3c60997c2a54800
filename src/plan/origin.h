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
  auto operator<=>(const Origin&) const = default;
  void fields(auto& each) { each(kind, text); }

  Kind kind = Kind::hutch;
  std::string text;  // For people: "--ro", or "profile node".
};

}  // namespace hutch::plan
