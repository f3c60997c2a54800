#include "sys/error.h"

#include <cctype>

namespace hutch::sys {

std::string describe_errno(int code) {
  const char* known = ::strerrordesc_np(code);
  std::string text = known != nullptr ? known : sys::format("error {}", code);
  text[0] = static_cast<char>(std::tolower(text[0]));
  return text;
}

void fail(Action action, int code) {
  throw Error(sys::format("cannot {}: {}", action.text, describe_errno(code)), code, action.fault);
}

}  // namespace hutch::sys
