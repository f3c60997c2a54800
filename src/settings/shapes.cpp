#include "settings/shapes.h"

#include <algorithm>
#include <array>

namespace hutch::settings {
namespace {

// `list` has a space before and after each word.
bool is_listed(std::string_view word, std::string_view list) { return holds(list, sys::format(" {} ", word)); }

bool ends_in_any(std::string_view word, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) { return word.ends_with(ending); });
}

bool is_secret_word(std::string_view word) {
  return is_listed(word, " auth authorization bearer cookie pat pw pwd pin psk dsn creds salt pepper jwt mnemonic ") ||
         ends_in_any(word, {"token", "secret", "password", "passwd", "passphrase", "apikey", "secretkey", "accesskey",
                            "privatekey", "credential", "credentials"}) ||
         (word.ends_with("pass") && !ends_in_any(word, {"bypass", "compass", "askpass"}));
}

bool is_hint(std::string_view word) {
  return is_secret_word(word) || word.ends_with("key") ||
         is_listed(word, " keys tokens secrets session signature sig private cert login webhook hook code license ");
}

constexpr std::string_view harmless_endings =
    " env environment mode level host hostname hosts port region zone model name dir directory path paths file folder"
    " root home url urls uri endpoint origin origins domain domains user username database db schema driver connection"
    " adapter provider backend store type format locale lang language tz timezone version prefix channel bucket project"
    " profile toolsets tools scope scopes options opts flags debug title mailer disk stack encoding charset protocol"
    " scheme transport editor pager shell term browser theme accept agent email from address addr stage cluster queue"
    " table index topic algorithm effort namespace branch repo org registry module location timeout ttl size limit"
    " interval expiry expiration lifetime in ms seconds bytes length count enabled disabled proxy server mirror beta"
    " engine runtime target platform currency country label strategy policy encryption source output color style"
    " log exporter broker brokers cron schedule bind ";

// Letters that a person could have chosen: not too many, and not in capitals at random.
bool is_word_run(std::string_view run) {
  size_t pieces = 1;
  size_t consonants = 0;
  for (size_t i = 0; i < run.size(); ++i) {
    const bool starts_piece = i > 0 && is_upper(run[i]) && is_lower(run[i - 1]);
    pieces += starts_piece ? 1 : 0;
    consonants = holds("aeiouyAEIOUY", run.substr(i, 1)) ? 0 : starts_piece ? 1 : consonants + 1;
    if (consonants > 6) return false;
  }
  return run.size() <= 22 * pieces && (pieces <= 2 || run.size() >= 4 * pieces - 1);
}

bool is_plain_run(std::string_view run) {
  const auto digits = static_cast<size_t>(std::ranges::count_if(run, is_digit));
  if (digits == 0) return is_word_run(run);
  if (digits == run.size()) return digits <= 10;
  if (is_listed(sys::lowercase(run), " sha256 sha384 sha512 ed25519 aes128 aes256 win1252 ")) return true;
  size_t changes = 0;
  for (size_t i = 1; i < run.size(); ++i) changes += is_digit(run[i]) != is_digit(run[i - 1]) ? 1 : 0;
  if (changes == 1 && is_digit(run[0])) return digits <= 6 && run.size() - digits <= 4;  // As in 512mb.
  if (changes == 2 && is_digit(run[run.size() - 2]) && !is_digit(run.back()) && run.starts_with('X')) return true;
  return run.size() <= 5 || (changes <= 2 && digits <= 2 && run.size() <= 14 && std::ranges::none_of(run, is_upper));
}

bool any_run(std::string_view text, auto test) {
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t start = at;
    while (at < text.size() && is_alphanumeric(text[at])) ++at;
    if (at > start && test(text.substr(start, at - start))) return true;
  }
  return false;
}

bool has_uuid(std::string_view text) {
  constexpr std::string_view form = "00000000-0000-0000-0000-000000000000";
  const auto fits = [](char wanted, char c) {
    return wanted == '-' ? c == '-' : std::isxdigit(static_cast<unsigned char>(c)) != 0;
  };
  return !std::ranges::search(text, form, [&](char c, char wanted) { return fits(wanted, c); }).empty();
}

// The end of the reference that starts the text, or 0.
size_t reference_length(std::string_view text) {
  if (text.starts_with("${") || text.starts_with("{env:") || text.starts_with("{file:")) {
    const size_t end = text.find('}');
    if (end == std::string_view::npos) return 0;
    const size_t sign = text.substr(0, end).find_first_of("-=");
    const bool has_default = sign != std::string_view::npos && text[0] == '$' && !text.starts_with("${input:");
    const std::string_view usual = has_default ? text.substr(sign + 1, end - sign - 1) : "";
    return usual.empty() || is_switch(usual) || is_reference(usual) ? end + 1 : 0;
  }
  size_t end = 1;
  while (end < text.size() && (is_alphanumeric(text[end]) || text[end] == '_')) ++end;
  return text.starts_with('$') && is_variable_name(text.substr(1, end - 1)) ? end : 0;
}

}  // namespace

Strings words_of(std::string_view name) {
  std::string spaced;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && is_upper(name[i]) && is_lower(name[i - 1])) spaced += ' ';
    spaced += is_alphanumeric(name[i]) ? name[i] : ' ';
  }
  return sys::split(sys::lowercase(spaced), ' ');
}

// The last word decides: "tokenFile" and "max_tokens" name no secret.
Secrecy secrecy_of(std::string_view name) {
  Strings words = words_of(name);
  if (words.empty()) return Secrecy::unknown;
  if (is_listed(words.back(), harmless_endings) || name == "FLASK_APP" ||
      ends_in_any(words.back(), {"path", "host", "port", "dir", "flags"}))
    return Secrecy::harmless;
  const bool has_hint = std::ranges::any_of(words, is_hint);
  while (words.size() > 1 &&
         (std::ranges::all_of(words.back(), is_digit) ||
          is_listed(words.back(), " value prod production dev test live local old new base base64 b64 hash ident ")))
    words.pop_back();
  std::string& last = words.back();
  last.erase(last.find_last_not_of("0123456789") + 1);
  const bool is_secret_key =
      last == "key" && words.size() > 1 &&
      is_listed(words[words.size() - 2],
                " api access secret private license licence auth encryption master service app client admin account"
                " subscription deploy consumer role write gpr ");
  return is_secret_key || is_secret_word(last) ? Secrecy::certain : has_hint ? Secrecy::possible : Secrecy::unknown;
}

size_t end_of_line(std::string_view text, size_t at) {
  const size_t end = text.find_first_of("\r\n", at);
  return end == std::string_view::npos ? text.size() : end + (text.substr(end).starts_with("\r\n") ? 2 : 1);
}

size_t end_of_token(std::string_view text, size_t at) {
  while (at < text.size() && is_token_character(text[at])) ++at;
  return at;
}

bool is_switch(std::string_view value) {
  return value.size() <= 8 &&
         is_listed(sys::lowercase(value), " true false yes no on off null none 0 1 enabled disabled ") &&
         !holds(value, " ");
}

bool is_variable_name(std::string_view text) {
  const auto fits = [](char c) { return is_upper(c) || is_digit(c) || c == '_'; };
  const auto is_noise = [](std::string_view run) { return run.size() > 5 && std::ranges::count_if(run, is_digit) > 2; };
  return !text.empty() && !is_digit(text[0]) && std::ranges::all_of(text, fits) && !any_run(text, is_noise);
}

bool is_reference(std::string_view value) {
  const size_t space = value.find(' ');
  if (space != std::string_view::npos && is_listed(sys::lowercase(value.substr(0, space)), " bearer basic token "))
    value.remove_prefix(space + 1);
  while (!value.empty()) {
    const size_t length = reference_length(value.substr(0, 256));
    if (length == 0) return false;
    value.remove_prefix(length);
    if (value.starts_with(":$")) value.remove_prefix(1);
  }
  return true;
}

bool is_wordy(std::string_view value) {
  const std::string_view bare = value.substr(0, value.find_last_not_of("!?#") + 1);
  const bool has_odd_mark = bare.find_first_of("!#%^") != std::string_view::npos && std::ranges::any_of(bare, is_digit);
  return !has_odd_mark && !has_uuid(value) && known_token_length(value) == 0 &&
         !any_run(value, [](std::string_view run) { return !is_plain_run(run); });
}

// Folders have any names, but base64 that starts with a slash doesn't go on with a short word and another.
bool is_path(std::string_view value) {
  if (value.find_first_of("=:") != std::string_view::npos) return false;
  for (const std::string_view start : {"~/", "./", "../", "$HOME/"}) {
    if (value.starts_with(start)) return true;
  }
  if (const size_t end = value.starts_with("${") ? reference_length(value) : 0)
    return value.substr(end).starts_with('/');
  const size_t second = value.find('/', 1);
  return value.starts_with('/') &&
         (second == std::string_view::npos
              ? is_wordy(value)
              : second > 2 && second <= 12 && std::ranges::all_of(value.substr(1, second - 1), is_lower));
}

bool looks_random(std::string_view value) {
  return has_uuid(value) || any_run(value, [](std::string_view run) {
           return run.size() >= 16 && std::ranges::any_of(run, is_digit) && !is_plain_run(run) &&
                  !std::ranges::all_of(run, is_digit);
         });
}

bool is_placeholder(std::string_view value) {
  const std::string lower = sys::lowercase(value);
  for (const std::string_view sign : {"your", "example", "xxx", "...", "…", "***", "<", "{{", "placeholder", "redacted",
                                      "dummy", "replace", "changeme", "withheld-by-hutch", "1234567"}) {
    if (holds(lower, sign)) return true;
  }
  return std::ranges::all_of(words_of(value), [](const std::string& word) {
    return is_listed(word,
                     " my a an the some new old test sample here insert api key token secret password passwd pass pwd"
                     " user username name access refresh auth id client private value string str text basic bearer"
                     " oauth oauth2 jwt x none null nil undefined true false required optional default foo bar baz sk"
                     " ok fail passed hidden env write read include omit same origin credentials cookie header ");
  });
}

size_t known_token_length(std::string_view text) {
  constexpr auto prefixes = std::to_array<std::string_view>(
      {"sk-",   "sk_live_", "sk_test_", "rk_live_",    "whsec_", "ghp_",  "gho_",     "ghu_",    "ghs_",
       "ghr_",  "glpat-",   "xoxb-",    "github_pat_", "xoxp-",  "xapp-", "AKIA",     "ASIA",    "AIza",
       "npm_",  "pypi-",    "hf_",      "eyJ",         "gsk_",   "xai-",  "pplx-",    "dop_v1_", "lin_api_",
       "ntn_",  "sbp_",     "shpat_",   "GOCSPX-",     "tvly-",  "figd_", "sntrys_",  "ATATT",   "dckr_pat_",
       "glrt-", "PMAK-",    "ya29.",    "SG.",         "hvs.",   "r8_",   "rubygems_"});
  if (text.size() < 20) return 0;
  const auto* prefix =
      std::ranges::find_if(prefixes, [&](std::string_view one) { return one[0] == text[0] && text.starts_with(one); });
  if (prefix == prefixes.end()) return 0;
  size_t end = end_of_token(text, prefix->size());
  // A web token has three parts; other encoded JSON has one.
  if (*prefix == "eyJ" && !text.substr(end).starts_with(".eyJ")) return 0;
  while ((*prefix == "eyJ" || prefix->ends_with('.')) && end + 1 < text.size() && text[end] == '.' &&
         is_token_character(text[end + 1]))
    end = end_of_token(text, end + 1);
  // Not npm_config_registry, nor sk-your-key-goes-right-here.
  const std::string_view body = text.substr(prefix->size(), end - prefix->size());
  const std::string lower = sys::lowercase(body);
  const bool is_made_up = holds(lower, "example") || holds(lower, "your") || holds(lower, "xxxxxxxx");
  const bool is_noisy = any_run(body, [](std::string_view run) {
    return run.size() >= 12 && (!is_plain_run(run) || std::ranges::all_of(run, is_upper));
  });
  return end >= 20 && is_noisy && !is_made_up ? end : 0;
}

}  // namespace hutch::settings
