#include "gateway/credentials/graphql.h"

#include "sys/error.h"

namespace hutch::gateway::graphql {
namespace {

class QueryReader {
 public:
  QueryReader(std::string_view text, const boost::json::object& variables) : rest_(text), variables_(variables) {
    advance();
  }

  ParsedQuery document() {
    ParsedQuery result;
    while (!token_.empty()) {
      const std::string kind = token_ == "{" ? "query" : name();
      if (kind == "fragment") {
        const std::string title = name();
        expect("on");
        name();
        directives(0);
        if (!result.fragments.emplace(title, selections(0)).second) refuse("has two fragments of one name");
        continue;
      }
      if (kind != "query" && kind != "mutation") refuse("is neither a query nor a mutation");
      if (is_name()) name();
      if (accept("(")) skip_variables();
      directives(0);
      result.operations.push_back({.name = kind, .selections = selections(0)});
    }
    return result;
  }

 private:
  [[noreturn]] static void refuse(std::string_view why) {
    throw sys::Error(sys::format("the GraphQL document {}", why));
  }

  static bool is_in_word(char c) { return (c > 0 && std::isalnum(c) != 0) || c == '_'; }

  [[nodiscard]] size_t string_size() const {
    if (rest_.starts_with(R"(""")")) refuse("has a block string; pass it as a variable");
    size_t size = 1;
    while (size < rest_.size() && rest_[size] != '"' && rest_[size] != '\n' && rest_[size] != '\r')
      size += rest_[size] == '\\' ? 2 : 1;
    if (size >= rest_.size() || rest_[size] != '"') refuse("has a string that does not end");
    return size + 1;
  }

  void advance() {
    for (;;) {
      rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n,"), rest_.size()));
      if (!rest_.starts_with('#')) break;
      const std::string_view comment = rest_.substr(0, rest_.find('\n'));
      // Parsers differ on what else ends one.
      if (!sys::is_plain_text(sys::trim(comment))) refuse("has a control character in a comment");
      rest_.remove_prefix(comment.size());
    }
    size_t size = rest_.empty() ? 0 : 1;
    if (rest_.starts_with('"')) {
      size = string_size();
    } else if (rest_.starts_with("...")) {
      size = 3;
    } else if (!rest_.empty() && (is_in_word(rest_[0]) || rest_[0] == '-')) {
      const bool is_number = rest_[0] == '-' || std::isdigit(rest_[0]) != 0;
      while (size < rest_.size() &&
             (is_number ? std::isdigit(static_cast<unsigned char>(rest_[size])) != 0 : is_in_word(rest_[size])))
        ++size;
      if (is_number && size < rest_.size() && is_in_word(rest_[size])) refuse("has a number that is not whole");
    }
    token_ = rest_.substr(0, size);
    rest_.remove_prefix(size);
  }

  bool accept(std::string_view token) {
    const bool is_next = token_ == token;
    if (is_next) advance();
    return is_next;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse("is not valid");
  }

  [[nodiscard]] bool is_name() const {
    return !token_.empty() && is_in_word(token_[0]) && std::isdigit(token_[0]) == 0;
  }

  std::string name() {
    if (!is_name()) refuse("is not valid");
    std::string word(token_);
    advance();
    return word;
  }

  static size_t deeper(size_t depth) {
    if (depth == max_depth) refuse(sys::format("nests over {} deep", max_depth));
    return depth + 1;
  }

  // Their defaults are left unknown.
  void skip_variables() {
    while (!accept(")")) {
      expect("$");
      name();
      expect(":");
      while (accept("[")) {
      }
      name();
      while (accept("]") || accept("!")) {
      }
      if (accept("=")) value(0);
    }
  }

  boost::json::object members(std::string_view end, size_t depth) {
    boost::json::object result;
    while (!accept(end)) {
      const std::string key = name();
      expect(":");
      if (!result.emplace(key, value(depth)).second) refuse("gives an argument twice");
    }
    return result;
  }

  boost::json::value value(size_t depth) {
    if (accept("$")) {
      const boost::json::value* given = variables_.if_contains(name());
      // Each use is a copy.
      copied_bytes_ += given != nullptr ? weight_of(*given) : 0;
      if (copied_bytes_ > 16 * max_document_bytes) refuse("uses its variables too often");
      return given != nullptr ? *given : boost::json::value();
    }
    if (accept("{")) return members("}", deeper(depth));
    if (accept("[")) {
      boost::json::array items;
      while (!accept("]")) items.push_back(value(deeper(depth)));
      return items;
    }
    const std::string_view word = token_;
    if (word.empty() || (word[0] != '"' && word[0] != '-' && !is_in_word(word[0]))) refuse("is not valid");
    advance();
    const bool is_enum = std::isupper(static_cast<unsigned char>(word[0])) != 0;
    if (word[0] != '"') return is_enum ? boost::json::value(word) : boost::json::value(true);
    return word.find('\\') == std::string_view::npos ? boost::json::value(word.substr(1, word.size() - 2))
                                                     : boost::json::value();
  }

  static size_t weight_of(const boost::json::value& value) {
    size_t weight = value.is_string() ? value.get_string().size() + 16 : 16;
    if (const auto* items = value.if_array()) {
      for (const auto& item : *items) weight += weight_of(item);
    } else if (const auto* object = value.if_object()) {
      for (const auto& member : *object) weight += member.key().size() + weight_of(member.value());
    }
    return weight;
  }

  void directives(size_t depth) {
    while (accept("@")) {
      name();
      if (accept("(")) members(")", depth);
    }
  }

  Selected selection(size_t depth) {
    Selected result;
    if (accept("...")) {
      const bool has_type = accept("on");
      result.kind = !has_type && is_name() ? Selected::Kind::spread : Selected::Kind::inline_fragment;
      if (has_type || is_name()) result.name = name();
    } else {
      result.name = name();
      if (accept(":")) result.name = name();
      if (accept("(")) result.arguments = members(")", depth);
    }
    directives(depth);
    if (token_ == "{" && result.kind != Selected::Kind::spread) result.selections = selections(depth);
    return result;
  }

  std::vector<Selected> selections(size_t depth) {
    expect("{");
    std::vector<Selected> result;
    do {
      result.push_back(selection(deeper(depth)));
    } while (!accept("}"));
    return result;
  }

  std::string_view rest_;
  std::string_view token_;
  const boost::json::object& variables_;
  size_t copied_bytes_ = 0;
};

}  // namespace

ParsedQuery parse(std::string_view text, const boost::json::object& variables) {
  if (text.size() > max_document_bytes) throw sys::Error("the GraphQL document is over the limit of 256 KiB");
  return QueryReader(text, variables).document();
}

}  // namespace hutch::gateway::graphql
