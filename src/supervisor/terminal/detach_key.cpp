#include "supervisor/terminal/detach_key.h"

namespace hutch::supervisor {

std::string DetachKey::give_up() {
  is_armed_ = false;
  return std::exchange(held_, "");
}

std::string DetachKey::filter_input(std::string_view input, bool opens_prompt) {
  keys_.begin_input();
  std::string passed;
  for (const char byte : input) {
    (is_holding() ? held_ : passed) += byte;
    const auto [token, key] = keys_.feed(byte);
    if (token == sys::EscapeParser::Token::none || (key && !key->is_press)) continue;
    const size_t length = keys_.text().size();
    const bool is_ours = key && key->has_ctrl && key->code == static_cast<char32_t>(key_);
    if (is_armed_ && key && key->code == 'd' && !key->has_ctrl) {
      if (give_up().empty()) passed.resize(passed.size() - std::min(passed.size(), length));
      was_typed_ = true;
      break;
    }
    if (is_armed_) {
      if (is_ours && is_holding()) held_.resize(held_.size() - std::min(held_.size(), length));  // Twice sends it once.
      passed += give_up();
    } else if (is_ours && length <= passed.size()) {
      is_armed_ = true;
      if (!opens_prompt) held_ = keys_.text();
      passed.resize(passed.size() - held_.size());
    }
  }
  return passed;
}

}  // namespace hutch::supervisor
