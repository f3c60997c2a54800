#pragma once

#include "sys/text.h"

namespace hutch::runner::templates {

constexpr const char* default_tag = "default";

// NAME[:TAG], in lower case. The name may be a template's id, and the tag a build's.
struct Reference {
  static std::optional<Reference> try_parse(std::string_view text);
  // Throws a 400.
  static Reference parse(std::string_view text);

  [[nodiscard]] bool is_id() const;
  // It follows from the name, so all runners and all builds of one name agree on it.
  [[nodiscard]] std::string id() const;

  std::string name;
  std::string tag;  // Empty if there is none.
};

// In lower case, and each once. Throws a 400 for a bad one.
Strings checked_tags(const Strings& tags);
// A UUID, since the Python SDK reads it as one.
std::string new_build_id();
bool is_build_id(std::string_view text);
// SHA-256.
std::string hex_digest(std::string_view bytes);
bool is_hex(std::string_view text);

}  // namespace hutch::runner::templates
