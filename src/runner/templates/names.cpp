#include "runner/templates/names.h"

#include "runner/api/api_error.h"
#include "runner/api/token.h"
#include "runner/e2b/sandboxes.h"

namespace hutch::runner::templates {
namespace {

constexpr size_t template_id_digits = 19;
constexpr size_t most_name_bytes = 200;
constexpr size_t most_tag_bytes = 64;

bool is_spelled_well(std::string_view text, size_t most_bytes) {
  return !text.empty() && text.size() <= most_bytes &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") == std::string_view::npos;
}

}  // namespace

std::optional<Reference> Reference::try_parse(std::string_view text) {
  const size_t colon = text.find(':');
  Reference reference{.name = sys::lowercase(text.substr(0, colon))};
  if (colon != std::string_view::npos) {
    reference.tag = sys::lowercase(text.substr(colon + 1));
    if (!is_spelled_well(reference.tag, most_tag_bytes)) return std::nullopt;
  }
  // E2B puts a team's name and a slash in front.
  if (!is_spelled_well(sys::replace_all(reference.name, "/", "-"), most_name_bytes)) return std::nullopt;
  return reference;
}

Reference Reference::parse(std::string_view text) {
  if (auto reference = try_parse(text)) return std::move(*reference);
  throw ApiError(
      400, "bad_request",
      sys::format("'{}' is no template's name; write NAME or NAME:TAG, with up to {} and {} letters, digits, "
                  "dots, dashes and underscores",
                  text.substr(0, most_name_bytes), most_name_bytes, most_tag_bytes));
}

bool Reference::is_id() const {
  return name.size() == template_id_digits + 1 && name[0] == 't' && is_hex(name.substr(1));
}

std::string Reference::id() const { return is_id() ? name : "t" + hex_digest(name).substr(0, template_id_digits); }

Strings checked_tags(const Strings& tags) {
  constexpr size_t most_tags = 32;
  if (tags.size() > most_tags)
    throw ApiError(400, "bad_request", sys::format("one request names at most {} tags", most_tags));
  Strings checked;
  for (const auto& given : tags) {
    std::string tag = sys::lowercase(given);
    if (!is_spelled_well(tag, most_tag_bytes) || is_build_id(tag)) {
      throw ApiError(400, "bad_request",
                     sys::format("'{}' is no tag; write up to {} letters, digits, dots, dashes and underscores, but "
                                 "no UUID",
                                 given.substr(0, most_tag_bytes), most_tag_bytes));
    }
    if (!sys::contains(checked, tag)) checked.push_back(std::move(tag));
  }
  return checked;
}

std::string new_build_id() {
  const std::string digits = hex_digest(e2b::new_id());
  return sys::format("{}-{}-4{}-8{}-{}", digits.substr(0, 8), digits.substr(8, 4), digits.substr(12, 3),
                     digits.substr(15, 3), digits.substr(18, 12));
}

bool is_build_id(std::string_view text) {
  return text.size() == 36 && std::ranges::count(text, '-') == 4 &&
         is_hex(sys::replace_all(std::string(text), "-", ""));
}

std::string hex_digest(std::string_view bytes) {
  std::string digits;
  for (const char byte : sha256(bytes)) digits += sys::format("{:02x}", static_cast<unsigned char>(byte));
  return digits;
}

bool is_hex(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace hutch::runner::templates
