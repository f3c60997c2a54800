#include "supervisor/terminal/paste_key.h"

namespace hutch::supervisor {

std::string PasteKey::filter_input(std::string_view input) {
  keys_.begin_input();
  std::string passed;
  for (const char byte : input) {
    passed += byte;
    const auto key = keys_.feed(byte).key;
    if (!key || !key->is_press || !key->has_ctrl || key->code != 'v') continue;
    // A key that came in pieces has been passed on in part.
    const size_t length = keys_.text().size();
    if (const auto instead = handler_(); instead && length <= passed.size())
      passed.replace(passed.size() - length, length, *instead);
  }
  return passed;
}

}  // namespace hutch::supervisor
