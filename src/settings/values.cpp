#include "settings/values.h"

#include <algorithm>
#include <utility>

#include "settings/shapes.h"

namespace hutch::settings {
namespace {

constexpr size_t nowhere = std::string_view::npos;

enum class Rule : uint8_t { variable, option };

std::string judge_value(std::string_view name, std::string_view value, Rule rule, int depth);

// With a unit, or in parts: 3000, 7d, 1.5, 127.0.0.1.
bool is_number(std::string_view value, size_t most_digits) {
  const size_t end = std::min(value.find_first_not_of("0123456789."), value.size());
  const Strings parts = sys::split(value.substr(0, end), '.');
  return !parts.empty() && parts.size() <= 4 &&
         std::ranges::all_of(parts, [&](const auto& part) { return part.size() <= most_digits; }) &&
         sys::is_one_of(sys::lowercase(value.substr(end)),
                        {"", "s", "ms", "m", "h", "d", "w", "y", "k", "kb", "mb", "gb", "g", "%"});
}

bool is_everyday_word(std::string_view value) {
  return sys::is_one_of(sys::lowercase(value),
                        {"development", "dev",   "production", "prod",   "test",    "testing", "staging", "local",
                         "localhost",   "debug", "info",       "warn",   "warning", "error",   "trace",   "verbose",
                         "silent",      "auto",  "default",    "always", "never",   "all",     "low",     "medium",
                         "high",        "json",  "http",       "https",  "utf-8",   "utc",     "*"});
}

// Where the login of a URL ends, counted from after its scheme. A password may have any mark unescaped.
size_t end_of_login(std::string_view rest) {
  const size_t slash = rest.find_first_of("/?#");
  const size_t colon = rest.find(':');
  const size_t sign = rest.substr(0, slash).rfind('@');
  if (colon >= slash || rest.starts_with('[')) return sign;
  if (sign != nowhere) {
    // Unless a whole host follows, that sign may be the password's.
    const std::string_view host = rest.substr(sign + 1, slash - sign - 1);
    const bool is_host = is_wordy(host) && std::ranges::none_of(host, is_upper) &&
                         !rest.substr(sign + 1 + host.size()).starts_with('#') &&
                         (holds(host, ".") || holds(host, ":") || host == "localhost");
    return is_host || colon > sign ? sign : rest.rfind('@');
  }
  const bool has_port = std::ranges::all_of(rest.substr(colon + 1, slash - colon - 1), is_digit);
  const size_t last = rest.rfind('@');
  const bool goes_on_as_url = slash == nowhere || rest[slash] == '/' || holds(rest.substr(0, last), "=");
  return has_port && goes_on_as_url ? nowhere : last;
}

// As in localhost:6379 or 0.0.0.0:8000.
bool is_local_address(std::string_view value) {
  const size_t colon = value.find(':');
  const std::string_view host = value.substr(0, colon);
  return colon != nowhere && is_number(value.substr(colon + 1), 5) &&
         (host.empty() || host == "localhost" || (is_number(host, 3) && std::ranges::count(host, '.') == 3));
}

bool is_plain_user(std::string_view user) { return is_reference(user) || (user.size() < 20 && is_wordy(user)); }

// Calls `judge` for each piece between separators, with the piece before it.
std::string by_pieces(std::string_view text, std::string_view separators, auto judge) {
  std::string result;
  std::string_view previous;
  for (size_t at = 0; at < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, at), text.size());
    if (end > at) result += judge(std::exchange(previous, text.substr(at, end - at)), text.substr(at, end - at));
    result += text.substr(end, 1);
    at = end + 1;
  }
  return result;
}

std::string judge_url(std::string_view name, std::string_view url, int depth) {
  const size_t start = url.find("://") + 3;
  std::string result(is_wordy(url.substr(0, start)) ? url.substr(0, start) : "withheld://");
  std::string_view rest = url.substr(start);
  if (const size_t sign = end_of_login(rest); sign != nowhere) {
    const std::string_view user = rest.substr(0, std::min(rest.find(':'), sign));
    result += is_plain_user(user) ? user : mask;
    if (user.size() < sign) {
      const std::string_view password = rest.substr(user.size() + 1, sign - user.size() - 1);
      (result += ':') += is_reference(password) ? password : mask;
    }
    rest.remove_prefix(sign);
  }
  const size_t path = std::min(rest.find_first_of("/?#;"), rest.size());
  result += rest.substr(0, path);
  if (url.starts_with("file:") || url.starts_with("sqlite:") || url.starts_with("unix:")) return std::string(url);
  const bool is_all_secret = secrecy_of(name) == Secrecy::certain || holds(sys::lowercase(name), "hook");
  return result + by_pieces(rest.substr(path), "/?&#;", [&](std::string_view previous, std::string_view piece) {
           if (const size_t equals = piece.find('='); equals != nowhere && is_wordy(piece.substr(0, equals))) {
             return sys::format(
                 "{}={}", piece.substr(0, equals),
                 judge_value(piece.substr(0, equals), piece.substr(equals + 1), Rule::option, depth + 1));
           }
           // As in git+https://host/tool@COMMIT.
           const std::string_view judged = url.starts_with("git+") ? piece.substr(0, piece.find('@')) : piece;
           const bool is_named = sys::is_one_of(previous, {"key", "keys", "token", "s", "t", "secret", "apikey"});
           const bool stays =
               is_reference(piece) || is_number(piece, 6) || (is_wordy(judged) && !is_all_secret && !is_named);
           return std::string(stays ? piece : mask);
         });
}

// As in `me:password@tcp(host)/db`, but not `npm:tool@1.2` or `image:1@sha256:...`.
size_t bare_login_end(std::string_view word) {
  const size_t sign = word.rfind('@');
  const size_t colon = word.find(':');
  if (sign == nowhere || colon + 1 >= sign || colon == nowhere || holds(word.substr(0, colon), "/")) return nowhere;
  const std::string_view after = word.substr(sign + 1);
  const bool is_version = after == "latest" || (is_number(after, 4) && std::ranges::count(after, '.') < 3);
  return is_version || word.starts_with("npm:") || word.starts_with("mailto:") ? nowhere : sign;
}

// The name that a word gives to the one after it.
std::string_view name_given_by(std::string_view word) {
  if (sys::is_one_of(word, {"-k", "-P", "-w", "Bearer", "Basic"})) return "key";
  return (word.starts_with("--") && !holds(word, "=")) || word.ends_with(':') ? word : "";
}

std::string judge_word(std::string_view previous, std::string_view word, int depth) {
  const size_t equals = word.find('=');
  if (equals != nowhere && equals < word.find("://") && word.find_first_not_of('=', equals) != nowhere) {
    const std::string_view name = word.substr(0, equals);
    if (!is_wordy(name) && !is_variable_name(name)) return std::string(mask);
    const Rule rule = is_variable_name(name) ? Rule::variable : Rule::option;
    return sys::format("{}={}", name, judge_value(name, word.substr(equals + 1), rule, depth + 1));
  }
  if (word.starts_with('-') && is_wordy(word)) return std::string(word);
  if (const size_t colon = word.find(':'); colon != nowhere && colon + 1 < word.size() && !holds(word, "://")) {
    const std::string_view name = word.substr(0, colon);
    const bool is_login = sys::is_one_of(previous, {"-u", "--user", "--auth", "--login"}) && !is_digit(word[0]);
    if (is_login || (secrecy_of(name) == Secrecy::certain && !holds(name, "/")))
      return sys::format("{}:{}", name, judge_value("secret", word.substr(colon + 1), Rule::option, depth + 1));
  }
  // It is a port or a package to some programs, and a password or token to others.
  const bool may_be_password = (previous == "-p" || previous == "-t") && word.find_first_of("/@:.-") == nowhere &&
                               !is_number(word, 5) && !sys::is_one_of(word, {"stdio", "sse", "http"});
  return judge_value(may_be_password ? "secret" : name_given_by(previous), word, Rule::option, depth + 1);
}

constexpr std::string_view word_separators = " \t\r\n,;&|\"'`()";

std::string judge_words(std::string_view text, int depth) {
  return by_pieces(text, word_separators,
                   [&](std::string_view previous, std::string_view word) { return judge_word(previous, word, depth); });
}

bool is_one_url(std::string_view value) {
  const size_t scheme = value.find("://");
  return scheme != nowhere && value.find_first_of(" =,") > scheme && !holds(value, " ") &&
         (value.find("://", scheme + 1) == nowhere || !holds(value, ","));
}

std::string judge_value(std::string_view name, std::string_view value, Rule rule, int depth) {
  constexpr int most_levels = 8;
  if (depth > most_levels) return std::string(mask);
  if (is_switch(value) || is_reference(value) || value == mask) return std::string(value);
  if (is_one_url(value)) return judge_url(name, value, depth);
  const Secrecy secrecy = secrecy_of(name);
  if (is_path(value) && (secrecy != Secrecy::certain || is_wordy(value))) return std::string(value);
  if (secrecy == Secrecy::certain) {
    const std::string_view scheme = value.substr(0, value.find(' '));
    if (sys::is_one_of(scheme, {"Bearer", "Basic", "Token"}))
      return scheme == value ? std::string(value) : sys::format("{} {}", scheme, mask);
    return std::string(mask);
  }
  if (is_number(value, secrecy == Secrecy::harmless ? 10 : 6) || is_everyday_word(value) || is_local_address(value) ||
      (value.starts_with("file:") && is_path(value.substr(5))))
    return std::string(value);
  if (secrecy == Secrecy::possible || (secrecy == Secrecy::unknown && rule == Rule::variable)) return std::string(mask);
  if (const size_t sign = holds(value, " ") ? nowhere : bare_login_end(value);
      sign != nowhere && !holds(value, "@sha256:"))
    return sys::format("{}:{}{}", value.substr(0, value.find(':')), mask, value.substr(sign));
  const bool is_assignment = holds(value.substr(0, value.find_last_not_of('=')), "=");
  if (is_assignment || value.find_first_of(word_separators) != nowhere) return judge_words(value, depth);
  const bool is_folders = std::ranges::all_of(sys::split(value, ':'), [](const std::string& part) {
    return is_path(part) || is_reference(part) || sys::is_one_of(part, {"ro", "rw"});
  });
  return std::string(is_folders || is_wordy(value.substr(0, value.find("@sha256:"))) ? value : mask);
}

}  // namespace

std::string harmless_variable(std::string_view name, std::string_view value) {
  return judge_value(name, value, Rule::variable, 0);
}

std::string harmless_option(std::string_view name, std::string_view value) {
  return judge_value(name, value, Rule::option, 0);
}

std::string harmless_argument(std::string_view previous, std::string_view argument) {
  const size_t colon = end_of_token(argument, 0);
  const bool names_header = previous == "-H" || holds(sys::lowercase(previous), "header");
  const std::string_view after = argument.substr(colon);
  if (after.starts_with(':') && !after.starts_with("://") &&
      (names_header || after.starts_with(": ") || secrecy_of(argument.substr(0, colon)) == Secrecy::certain)) {
    const size_t start = std::min(argument.find_first_not_of(' ', colon + 1), argument.size());
    return std::string(argument.substr(0, start)) +
           harmless_variable(argument.substr(0, colon), argument.substr(start));
  }
  const bool is_one_value = secrecy_of(name_given_by(previous)) >= Secrecy::possible && !argument.starts_with("--");
  if (is_one_value) return harmless_option(name_given_by(previous), argument);
  return holds(argument, " ") && !argument.starts_with('-') && !is_variable_name(argument.substr(0, colon))
             ? harmless_option("", argument)
             : judge_word(previous, argument, 0);
}

std::string harmless_words(std::string_view text) { return judge_words(text, 0); }

std::string without_url_logins(std::string text) {
  std::string result;
  size_t copied = 0;
  for (size_t at = text.find("://"); at != nowhere; at = text.find("://", std::max(at + 3, copied))) {
    std::string_view rest = std::string_view(text).substr(at + 3, 2048);
    rest = rest.substr(0, rest.find_first_of(" \t\r\n\"'"));
    const size_t sign = end_of_login(rest);
    if (sign == nowhere) continue;
    const std::string_view login = rest.substr(0, sign);
    const size_t colon = login.find(':');
    if (is_plain_user(login.substr(0, colon)) && (colon == nowhere || is_reference(login.substr(colon + 1)))) continue;
    result.append(text, copied, at + 3 - copied);
    copied = at + 3 + sign + 1;
  }
  return copied == 0 ? std::move(text) : result + text.substr(copied);
}

}  // namespace hutch::settings
