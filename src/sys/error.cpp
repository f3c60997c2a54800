#include "sys/error.h"

#include <cctype>

namespace hutch::sys {

std::string describe_errno(int code) {
  const char* known = ::strerrordesc_np(code);
  std::string text = known != nullptr ? known : "error " + std::to_string(code);
  text[0] = static_cast<char>(std::tolower(text[0]));
  return text;
}

void fail(std::string_view action, int code) {
  throw Error("cannot " + std::string(action) + ": " + describe_errno(code), code);
}

}  // namespace hutch::sys
