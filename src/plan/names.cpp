#include "plan/names.h"

#include <sys/random.h>

#include <array>

#include "sys/error.h"
#include "sys/path.h"
#include "sys/text.h"

namespace hutch::plan {
namespace {

std::string name_fault(std::string_view name) {
  if (name.empty()) return "it is empty";
  if (name.size() > max_name_bytes)
    return sys::format("it has {} bytes, and the limit is {}", name.size(), max_name_bytes);
  if (name == "." || name == "..") return "it names a directory";
  if (name.find_first_of("/\\") != std::string_view::npos) return "it holds a path separator";
  if (name.starts_with('-')) return "it starts with a dash";
  if (!sys::is_plain_text(name)) return "it holds a control or format character, or invalid UTF-8";
  return "";
}

}  // namespace

void check_name(std::string_view name, std::string_view what) {
  if (const std::string fault = name_fault(name); !fault.empty()) {
    throw sys::Error(sys::format("cannot use the {} '{}': {}; choose one like build-1", what,
                                 sys::printable(name.substr(0, 80)), fault));
  }
}

std::string generate_name(std::string_view project) {
  std::string name;
  for (const char c : sys::lowercase(sys::base_name(project))) {
    const bool fits = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || (c == '-' && !name.empty());
    if (fits && name.size() < 20) name += c;
  }
  name += name.empty() ? "run-" : "-";
  constexpr std::string_view alphabet = "abcdefghijkmnpqrstuvwxyz23456789";
  std::array<unsigned char, 8> random{};
  sys::must("get random bytes", ::getrandom, random.data(), random.size(), 0);
  for (const unsigned char byte : random) name += alphabet[byte % alphabet.size()];
  return name;
}

}  // namespace hutch::plan
