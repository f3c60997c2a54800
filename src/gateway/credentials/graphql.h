#pragma once

#include <boost/json/value.hpp>
#include <map>

#include "sys/text.h"

// Reads a GraphQL document far enough to tell what it asks for.
namespace hutch::gateway::graphql {

constexpr size_t max_document_bytes = size_t{256} << 10;
constexpr size_t max_depth = 32;

struct Selected {
  enum class Kind : uint8_t { field, spread, inline_fragment };

  Kind kind = Kind::field;
  std::string name;
  // Variables are filled in, and an enum's value is text, as it is in a variable. A value is null if it is not known
  // for certain, and true if it is no text, list or object.
  boost::json::object arguments;
  std::vector<Selected> selections;
};

struct ParsedQuery {
  std::vector<Selected> operations;  // Each is named "query" or "mutation".
  std::map<std::string, std::vector<Selected>> fragments;
};

// Throws at what is not valid, past a limit, or rare enough that two parsers might differ.
ParsedQuery parse(std::string_view text, const boost::json::object& variables);

}  // namespace hutch::gateway::graphql
