#include "settings/literals.h"

#include <algorithm>

#include "settings/shapes.h"

namespace hutch::settings {
namespace {

constexpr size_t npos = std::string_view::npos;
constexpr size_t longest_literal = 1024;

struct Span {
  size_t begin = 0;
  size_t end = 0;
};

bool is_base64(char c) { return is_alphanumeric(c) || c == '+' || c == '/' || c == '='; }
bool is_quote(char c) { return c == '"' || c == '\'' || c == '`'; }

// Where the body of a private key starts, if a header is at `at` and real key material follows. Or else 0.
size_t private_key_body(std::string_view text, size_t at) {
  const std::string_view header = text.substr(at, 64);
  const size_t kind = header.starts_with("-----BEGIN ") ? header.find("PRIVATE KEY") : npos;
  const size_t close = kind == npos ? npos : header.find("-----", kind);
  if (close == npos) return 0;
  const std::string_view body = text.substr(at + close + 5, 256);
  const std::string_view own = body.substr(0, body.find("-----"));
  const bool is_real = !std::ranges::search_n(own, 40, true, {}, is_base64).empty();
  return is_real || text.substr(0, at).find_first_not_of(" \t\r\n") == npos ? at + close + 5 : 0;
}

// One pass over the text, which stops at the start of each word.
class LiteralFinder {
 public:
  LiteralFinder(std::string_view text, BareValues bare) : text_(text), bare_(bare) {}

  std::vector<Span> find() {
    for (size_t at = 0; at < text_.size();) {
      const size_t end = end_of_token(text_, at);
      if (end > at) look_at_word(at, end);
      at = std::max({at + 1, end, found_.empty() ? 0 : found_.back().end});
    }
    return std::move(found_);
  }

 private:
  [[nodiscard]] char at(size_t index) const { return index < text_.size() ? text_[index] : '\0'; }
  [[nodiscard]] std::string_view part(Span span) const { return text_.substr(span.begin, span.end - span.begin); }
  [[nodiscard]] bool has_at(size_t index, std::string_view what) const {
    return index <= text_.size() && text_.substr(index).starts_with(what);
  }
  [[nodiscard]] size_t skip(size_t index, std::string_view set) const {
    const size_t limit = index + 80;
    while (index < limit && at(index) != '\0' && set.find(at(index)) != npos) ++index;
    return index;
  }
  [[nodiscard]] Span until(size_t begin, std::string_view stops) const {
    const std::string_view rest = text_.substr(std::min(begin, text_.size()), longest_literal);
    return {std::min(begin, text_.size()),
            std::min(begin, text_.size()) + std::min(rest.find_first_of(stops), rest.size())};
  }

  void look_at_word(size_t begin, size_t end) {
    const std::string_view word = part({begin, end});
    // In a string, a token may follow "\n".
    const size_t start = begin > 0 && at(begin - 1) == '\\' ? begin + 1
                         : word.starts_with('-')            ? skip(begin, "-")
                                                            : begin;
    if (const size_t body = word == "-----BEGIN" ? private_key_body(text_, begin) : 0) {
      mask_key_body(body);
    } else if (const size_t length = known_token_length(text_.substr(std::min(start, end)))) {
      found_.push_back({start, start + length});
    } else if (has_at(end, "://")) {
      look_at_url(end + 3);
    } else if (sys::is_one_of(word, {"Bearer", "Basic", "Token", "token", "bearer"}) && at(end) == ' ' &&
               is_alphanumeric(at(end + 1))) {
      look_after_scheme(begin, end);
    } else if (word == "-u" || word == "--user") {
      look_at_login(until(skip(end, " =\"'"), " \t\r\n\"'`\\"));
    } else if (word.size() > 5 && word.starts_with("-p") && follows_mysql(begin)) {
      const Span password = until(begin + 2, " \t\r\n\"'`\\:;)");
      if (is_literal(part(password)) && !is_placeholder(part(password))) found_.push_back(password);
    } else if (word.size() >= 2 && word.size() <= 80) {
      look_at_assignment(begin, end);
    }
  }

  // Its password comes right after `-p`.
  [[nodiscard]] bool follows_mysql(size_t begin) const {
    const std::string_view before = part({begin - std::min<size_t>(begin, 80), begin});
    const std::string_view line = before.substr(before.rfind('\n') + 1);
    return line.ends_with(' ') && (holds(line, "mysql ") || holds(line, "mysqldump ") || holds(line, "mariadb "));
  }

  void mask_key_body(size_t begin) {
    const std::string_view rest = text_.substr(begin, 16384);
    const size_t end = begin + std::min(rest.find("-----END"), rest.size());
    for (size_t index = begin; index < end; ++index) {
      const size_t start = index + (at(index - 1) == '\\' ? 1 : 0);
      while (index < end && is_base64(at(index))) ++index;
      if (index > start + 3) found_.push_back({start, index});
    }
  }

  void look_at_login(Span login) {
    const size_t colon = part(login).find(':');
    if (colon == npos) return;
    const Span password{login.begin + colon + 1, login.end};
    const std::string_view text = part(password);
    if (looks_random(part(login).substr(0, colon)) && is_literal(part(login))) {
      found_.push_back(login);
    } else if (is_literal(text) && (!is_variable_name(text) || std::ranges::any_of(text, is_digit)) &&
               !is_placeholder(text) && text.size() >= 4 && !std::ranges::all_of(text, is_digit) &&
               !part(login).starts_with(sys::format("{}:", text))) {
      found_.push_back(password);
    }
  }

  void look_at_url(size_t begin) {
    const Span place = until(begin, "/ \t\r\n\"'`\\");
    if (const size_t sign = part(place).rfind('@'); sign != npos) {
      const Span login{begin, begin + sign};
      if (holds(part(login), ":")) {
        look_at_login(login);
      } else if (looks_random(part(login)) && is_literal(part(login))) {
        found_.push_back(login);
      }
      return;
    }
    // Whoever knows a webhook's address can post to it.
    const Span url = until(begin, "? \t\r\n\"'`\\)");
    const std::string_view text = part(url);
    const Span last{begin + text.rfind('/') + 1, url.end};
    const bool is_hook = text.starts_with("hooks.") || text.starts_with("hc-ping.") || holds(text, "/webhooks/");
    if (is_hook && holds(text, "/") && !is_wordy(part(last)) && is_literal(part(last)) && !is_placeholder(part(last)))
      found_.push_back(last);
  }

  void look_after_scheme(size_t begin, size_t end) {
    const Span value = until(end + 1, " \t\r\n\"'`\\,;)");
    const std::string before =
        sys::lowercase(text_.substr(begin - std::min<size_t>(begin, 20), std::min<size_t>(begin, 20)));
    const std::string_view text = part(value);
    const bool is_header = holds(before, "authorization");
    if (is_literal(text) && !is_placeholder(text) && !is_variable_name(text) &&
        (is_header ? text.size() >= 8 || !is_wordy(text) : at(begin) == 'B' && looks_random(text)))
      found_.push_back(value);
  }

  // Nothing in it is computed.
  static bool is_literal(std::string_view value) {
    if (value.starts_with('%') || value.find_first_of("{}()<>[]`\\") != npos) return false;
    const size_t dollar = value.find('$');
    return dollar == npos || (dollar > 0 && !is_wordy(value.substr(0, dollar)));
  }

  // Where the value starts, if the word at `end` is given one.
  [[nodiscard]] size_t after_operator(size_t begin, size_t end) const {
    const size_t sign = skip(skip(end, "\"']\\"), " \t");
    for (const std::string_view spelling : {":=", "=>", ":-", "?=", "||=", "=", ":"}) {
      if (!has_at(sign, spelling)) continue;
      const size_t after = sign + spelling.size();
      return at(after) == '=' || at(after) == ':' || at(after) == '~' ? npos : skip(after, " \t");
    }
    return has_at(begin, "--") && at(end) == ' ' ? sign : npos;
  }

  void look_at_assignment(size_t begin, size_t end) {
    const std::string_view name = part({begin, end});
    const size_t start = after_operator(begin, end);
    if (start == npos && !(is_quote(at(end)) && is_variable_name(name))) return;
    const Secrecy secrecy = secrecy_of(name);
    const bool is_key = sys::lowercase(name).ends_with("key") && !holds(sys::lowercase(name), "pub");
    if (secrecy != Secrecy::certain && !(secrecy == Secrecy::possible && is_key)) return;
    const size_t count = found_.size();
    if (start != npos) look_at_value(begin, end, start, secrecy);
    if (found_.size() == count && secrecy == Secrecy::certain) look_further(end + 1);
  }

  void look_at_value(size_t begin, size_t end, size_t start, Secrecy secrecy) {
    const std::string_view name = part({begin, end});
    if (at(start) == '\\' && is_quote(at(start + 1))) ++start;
    const bool is_quoted = is_quote(at(start));
    Span value = is_quoted ? until(start + 1, sys::format("{}\r\n\\", at(start)))
                           : until(start, has_at(start - 2, ":-") ? " \t\r\n}\"'" : " \t\r\n;&|,\"'`)");
    const std::string_view text = part(value);
    if (text.size() < 4 || !is_literal(text) || is_placeholder(text) || is_path(text) || holds(text, "://") ||
        holds(text, " ") || text.starts_with('-') || (is_quoted && at(value.end) != at(start) && at(value.end) != '\\'))
      return;
    if (looks_random(text)) {
      // A bare `key` is as often a hash, or the id of a record.
      const bool is_in_query = begin > 0 && (at(begin - 1) == '?' || at(begin - 1) == '&');
      if (name != "key" || is_in_query) found_.push_back(value);
      return;
    }
    if (secrecy == Secrecy::certain && is_secret_value(name, text, is_quoted, part({end, start})))
      found_.push_back(value);
  }

  // As in `USE_CREDENTIALS = 'use-credentials'`.
  static bool spells_its_name(std::string_view value, std::string_view name) {
    const auto letters = [](std::string_view text) {
      std::string kept = sys::lowercase(text);
      std::erase_if(kept, std::not_fn(is_alphanumeric));
      return kept;
    };
    return holds(value, "-") && letters(value) == letters(name);
  }

  // For a value of no telling shape, under a name that is a secret's.
  [[nodiscard]] bool is_secret_value(std::string_view name, std::string_view value, bool is_quoted,
                                     std::string_view sign) const {
    const bool is_constant = is_variable_name(name);
    const bool is_setting = bare_ == BareValues::always;
    const bool is_flag = name.starts_with("--");
    const bool is_name = is_variable_name(value) && (holds(value, "_") || !is_constant) && !is_setting;
    const bool is_version = holds("^~", value.substr(0, 1)) || (is_digit(value[0]) && holds(value, "."));
    if (spells_its_name(value, name)) return false;
    if (is_name || is_version || is_switch(value) || std::ranges::none_of(value, is_alphanumeric)) return false;
    if (!is_quoted && !is_setting && !((is_constant || is_flag) && sys::is_one_of(sign, {"=", ":-"})) &&
        !(is_flag && !is_wordy(value)))
      return false;
    // process.env.TOKEN, or a file's name.
    if (holds(value, ".") && is_wordy(value) && std::ranges::none_of(value, is_digit)) return false;
    if (!is_wordy(value)) return true;
    // Lexers have tokens, and tests have passes.
    const Strings words = words_of(name);
    const bool is_vague = sys::is_one_of(words.back(), {"auth", "cookie", "pin", "pwd", "salt", "pat", "jwt"}) ||
                          (words.size() == 1 && sys::is_one_of(words[0], {"pass", "credentials"}));
    if (is_vague) return std::ranges::any_of(value, is_digit) && std::ranges::any_of(value, is_lower);
    if (is_constant || is_setting || is_flag) return true;
    return std::ranges::any_of(value, is_digit) || (holds(sign, "=") && !words.back().ends_with("token"));
  }

  // As in `API_KEY: str = "..."`, or the default of `getenv("API_KEY", "...")`.
  void look_further(size_t begin) {
    const Span gap = until(begin, "\"'`\r\n;");
    if (gap.end - gap.begin > 16 || !is_quote(at(gap.end))) return;
    const Span value = until(gap.end + 1, "\"'` \r\n");
    const std::string_view text = part(value);
    if (is_literal(text) && looks_random(text) && !is_placeholder(text) && !is_path(text) && !holds(text, "://"))
      found_.push_back(value);
  }

  std::string_view text_;
  BareValues bare_;
  std::vector<Span> found_;
};

}  // namespace

std::vector<size_t> mask_literals(std::string& text, BareValues bare) {
  std::vector<size_t> lines;
  std::string masked;
  size_t copied = 0;
  size_t line = 1;
  for (const auto [begin, end] : LiteralFinder(text, bare).find()) {
    const std::string_view kept = std::string_view(text).substr(copied, begin - copied);
    line += std::ranges::count(kept, '\n');
    if (lines.empty() || lines.back() != line) lines.push_back(line);
    (masked += kept) += mask;
    copied = end;
  }
  if (!lines.empty()) text = masked + text.substr(copied);
  return lines;
}

bool holds_private_key(std::string_view text) {
  for (size_t at = text.find("-----BEGIN "); at != npos; at = text.find("-----BEGIN ", at + 1)) {
    if (private_key_body(text, at) != 0) return true;
  }
  return false;
}

}  // namespace hutch::settings
