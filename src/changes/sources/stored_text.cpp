#include "changes/sources/stored_text.h"

namespace hutch::changes {

std::string stored(std::string_view bytes) {
  std::string text;
  for (const char c : bytes) c == '\\' ? text += "\\x5c" : text += c;
  return sys::printable(text);
}

std::string restored(const boost::json::value& value) {
  std::string text(value.as_string());
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 1))
    text.replace(at, 4, 1, static_cast<char>(sys::parse_number<unsigned char>(text.substr(at + 2, 2), 16).value()));
  return text;
}

}  // namespace hutch::changes
