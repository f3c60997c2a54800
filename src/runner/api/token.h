#pragma once

#include <string>

namespace hutch::runner {

// The bearer token of --listen.
class Token {
 public:
  // Throws, with the fix, unless the file holds one.
  explicit Token(const std::string& file);

  [[nodiscard]] bool matches(std::string_view given) const;
  // A secret for one purpose, from which this one can't be found. It is never stored.
  [[nodiscard]] std::string derived(const std::string& purpose) const;
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

// In a time that tells nothing of either.
bool is_same_secret(std::string_view one, std::string_view other);
std::string sha256(std::string_view bytes);

}  // namespace hutch::runner
