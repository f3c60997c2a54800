#pragma once

#include "plan/editor.h"
#include "sys/fd.h"

namespace hutch::supervisor {

// Brings the clipboard's image inside. Only the user's own key may lead here.
class Clipboard {
 public:
  // `root` is that of the sandbox's view.
  Clipboard(plan::Paste paste, int root);

  // Returns what the command gets in place of the key, if it is not to get that.
  std::optional<std::string> paste();

  Strings notes;  // Of images that stayed outside.

 private:
  [[nodiscard]] std::string read_image();

  plan::Paste paste_;
  sys::Fd folder_;
  size_t count_ = 0;
};

}  // namespace hutch::supervisor
