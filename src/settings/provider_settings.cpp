#include "settings/provider_settings.h"

#include "settings/dotenv.h"

namespace hutch::settings {

Document parse_settings(std::string_view text, std::string_view name) {
  const Format format = format_of(name);
  if (format == Format::dotenv) return parse_dotenv(text);
  return parse_document(text, format == Format::toml ? Format::toml : Format::json).value_or(Document());
}

const Document& setting_at(const Document& document, const Strings& keys) {
  static const Document nothing;
  const Document* value = &document;
  for (const auto& key : keys) {
    value = value->is_object() ? value->get_object().if_contains(key) : nullptr;
    if (value == nullptr) return nothing;
  }
  return *value;
}

std::map<std::string, std::string_view> split_headers(std::string_view list, std::string_view separator) {
  const std::string ends = sys::format("\n{}", separator);
  const auto end_of_piece = [&](size_t at) { return std::min(list.find_first_of(ends, at), list.size()); };
  std::map<std::string, std::string_view> headers;
  for (size_t at = 0, end = 0; at < list.size(); at = end + 1) {
    end = end_of_piece(at);
    // A separator that no name follows is part of the value.
    while (end < list.size() && list[end] != '\n' && list.find(':', end) >= end_of_piece(end + 1))
      end = end_of_piece(end + 1);
    const size_t colon = list.find(':', at);
    const std::string_view value = colon < end ? sys::trim(list.substr(colon + 1, end - colon - 1)) : "";
    if (!value.empty()) headers[sys::lowercase(sys::trim(list.substr(at, colon - at)))] = value;
  }
  return headers;
}

}  // namespace hutch::settings
