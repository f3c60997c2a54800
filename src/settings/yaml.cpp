#include "settings/yaml.h"

#include <yaml.h>

namespace hutch::settings {
namespace {

// Aliases can make a small text stand for an endless tree, so there is a budget, which runs out at 0.
Document from_yaml(yaml_document_t& document, int index, size_t depth, size_t& budget) {
  const yaml_node_t* node = ::yaml_document_get_node(&document, index);
  if (depth > 32) budget = 0;
  if (node == nullptr || budget == 0) return nullptr;
  --budget;
  // NOLINTBEGIN(cppcoreguidelines-pro-type-union-access): it is libyaml's interface.
  const auto& data = node->data;
  if (node->type == YAML_SCALAR_NODE)
    return boost::json::string(reinterpret_cast<const char*>(data.scalar.value), data.scalar.length);
  if (node->type == YAML_SEQUENCE_NODE) {
    boost::json::array items;
    for (const auto* item = data.sequence.items.start; item != data.sequence.items.top; ++item)
      items.push_back(from_yaml(document, *item, depth + 1, budget));
    return items;
  }
  boost::json::object members;
  for (const auto* pair = data.mapping.pairs.start; pair != data.mapping.pairs.top; ++pair) {
    const Document key = from_yaml(document, pair->key, depth + 1, budget);
    if (key.is_string()) members[key.get_string()] = from_yaml(document, pair->value, depth + 1, budget);
  }
  // NOLINTEND(cppcoreguidelines-pro-type-union-access)
  return members;
}

}  // namespace

std::optional<Document> parse_yaml(std::string_view text) {
  yaml_parser_t parser{};
  yaml_document_t document{};
  if (::yaml_parser_initialize(&parser) == 0) return std::nullopt;
  ::yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(text.data()), text.size());
  const bool is_valid = ::yaml_parser_load(&parser, &document) != 0;
  ::yaml_parser_delete(&parser);
  if (!is_valid) return std::nullopt;
  size_t budget = 100'000;
  Document result = from_yaml(document, 1, 0, budget);
  ::yaml_document_delete(&document);
  return budget > 0 ? std::optional(std::move(result)) : std::nullopt;
}

}  // namespace hutch::settings
