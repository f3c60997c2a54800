#include "settings/secrets.h"

#include <algorithm>

namespace hutch::settings {
namespace {

namespace json = boost::json;

constexpr std::string_view mask = "withheld-by-hutch";
constexpr std::string_view digits = "0123456789";

bool holds(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }
bool is_alphanumeric(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }
bool is_token_character(char c) { return is_alphanumeric(c) || c == '-' || c == '_'; }

size_t end_of_token(std::string_view text, size_t at) {
  while (at < text.size() && is_token_character(text[at])) ++at;
  return at;
}

// "apiKey", "API_KEY" and "--api-key" all give {"api", "key"}.
Strings words_of(std::string_view name) {
  std::string spaced;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool starts_word = i > 0 && name[i] >= 'A' && name[i] <= 'Z' && name[i - 1] >= 'a' && name[i - 1] <= 'z';
    if (starts_word) spaced += ' ';
    spaced += is_alphanumeric(name[i]) ? name[i] : ' ';
  }
  return sys::split(sys::lowercase(spaced), ' ');
}

// The last word decides: "tokenFile" and "max_tokens" name no secret.
bool names_secret(std::string_view name) {
  Strings words = words_of(name);
  while (words.size() > 1 && (words.back() == "value" || words.back().find_first_not_of(digits) == std::string::npos))
    words.pop_back();
  if (words.empty()) return false;
  const std::string& last = words.back();
  if (last == "key") {
    // Alone, it is as often a key of the keyboard. As `env_key` it names a variable.
    return words.size() == 1 ? name == "KEY" || name == "--key"
                             : !sys::is_one_of(words[words.size() - 2], {"env", "public", "sort", "cache", "leader"});
  }
  const auto ends_it = [&](std::string_view ending) { return last.ends_with(ending); };
  return sys::is_one_of(last, {"auth", "authorization", "bearer", "cookie", "pat", "pass", "pwd", "dsn"}) ||
         std::ranges::any_of(
             std::array{"token", "secret", "password", "passwd", "passphrase", "apikey", "credential", "credentials"},
             ends_it);
}

// "${TOKEN}", "Bearer $TOKEN" and "{env:TOKEN}" only say where a secret is.
bool is_reference(std::string_view value) {
  const std::string_view last = value.substr(value.rfind(' ') + 1);
  const bool is_variable = last.size() > 1 && last[0] == '$' && end_of_token(last, 1) == last.size() &&
                           last.find_first_of("abcdefghijklmnopqrstuvwxyz") == std::string_view::npos;
  const bool is_braced = (last.starts_with("${") || last.starts_with("{env:") || last.starts_with("{file:")) &&
                         last.ends_with('}') && !holds(last, ":-");
  return value.empty() || is_variable || is_braced || value.starts_with("$(");
}

// A long run of letters and digits. Names of models and the like have dashes every few characters.
bool looks_random(std::string_view value) {
  const Strings runs = sys::split(value, '-');
  const bool is_uuid = value.size() == 36 && runs.size() == 5 && runs[4].size() == 12;
  return !value.starts_with('/') && !holds(value, " ") && !holds(value, "://") &&
         (is_uuid || std::ranges::any_of(runs, [](const std::string& run) {
            return run.size() >= 20 && run.find_first_of(digits) != std::string::npos && !holds(run, ".") &&
                   run.find_first_not_of(digits) != std::string::npos;
          }));
}

// The length of the token of a well-known service that starts the text, or 0.
size_t known_token_length(std::string_view text) {
  constexpr auto prefixes = std::to_array<std::string_view>(
      {"sk-",   "sk_live_", "rk_live_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_",  "github_pat_", "glpat-",
       "xoxb-", "xoxp-",    "xapp-",    "AKIA", "ASIA", "AIza", "npm_", "pypi-", "hf_",         "eyJ"});
  if (std::ranges::none_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); })) return 0;
  size_t end = end_of_token(text, 0);
  if (text.starts_with("eyJ")) {  // A web token has three parts; other encoded JSON has one.
    if (!text.substr(end).starts_with(".eyJ")) return 0;
    while (end < text.size() && text[end] == '.') end = end_of_token(text, end + 1);
  }
  // Not npm_config_registry, say.
  return end >= 20 &&
                 text.substr(0, end).find_first_of("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") != std::string_view::npos
             ? end
             : 0;
}

// Calls `secret_at` at the start of each word; it returns the end of a secret there, or 0.
bool mask_where(std::string& text, auto secret_at) {
  std::string masked;
  size_t copied = 0;
  for (size_t at = 0; at < text.size(); at = std::max(at + 1, end_of_token(text, at))) {
    const size_t end = is_token_character(text[at]) ? secret_at(at) : 0;
    if (end <= at) continue;
    (masked += text.substr(copied, at - copied)) += mask;
    copied = end;
    at = end - 1;
  }
  if (copied == 0) return false;
  text = masked + text.substr(copied);
  return true;
}

bool mask_tokens(std::string& text) {
  return mask_where(text, [&](size_t at) { return at + known_token_length(std::string_view(text).substr(at)); });
}

// A URL keeps its host, so that a registry or database is still the right one.
bool drop_url_logins(std::string& text) {
  bool dropped = false;
  for (size_t at = text.find("://"); at != std::string::npos; at = text.find("://", at + 1)) {
    const std::string_view rest = std::string_view(text).substr(at + 3, 2048);
    const size_t sign = rest.substr(0, rest.find_first_of("/ \t\r\n\"'")).rfind('@');
    if (sign == std::string_view::npos) continue;
    const std::string_view login = rest.substr(0, sign);
    const size_t colon = login.find(':');
    if (colon == std::string_view::npos ? !looks_random(login) : is_reference(login.substr(colon + 1))) continue;
    text.erase(at + 3, sign + 1);
    dropped = true;
  }
  return dropped;
}

// Within a command line or URL: `--token=X`, `--token X`, `?api_key=X`, `Bearer X`.
bool mask_named_values(std::string& text) {
  return mask_where(text, [&](size_t at) -> size_t {
    const size_t gap = at == 0 ? std::string::npos : text.find_last_not_of(" =:\"'", at - 1);
    if (gap == std::string::npos || !is_token_character(text[gap])) return 0;
    size_t start = gap;
    while (start > 0 && is_token_character(text[start - 1])) --start;
    const std::string name = text.substr(start, gap + 1 - start);
    const std::string_view between = std::string_view(text).substr(gap + 1, at - gap - 1);
    const bool is_assigned =
        holds(between, "=") || name.starts_with("--") || name == "Bearer" || (holds(between, ":") && holds(name, "-"));
    const bool is_query_key = name == "key" && between == "=";
    const bool is_scheme = text.compare(at, 7, "Bearer ") == 0;
    if (!is_assigned || is_scheme || text[at] == '-' || !(names_secret(name) || is_query_key)) return 0;
    const size_t end = std::min(text.find_first_of(" &\"'\r\n)", at), text.size());
    return sys::is_one_of(std::string_view(text).substr(at, end - at), {"true", "false"}) ? 0 : end;
  });
}

// True if the text changed.
bool mask_within(std::string& text) {
  const bool had_login = drop_url_logins(text);
  const bool had_token = mask_tokens(text);
  return mask_named_values(text) || had_login || had_token;
}

bool holds_private_key(std::string_view text) { return holds(text, "-----BEGIN ") && holds(text, " PRIVATE KEY"); }

bool is_secret_member(std::string_view table, std::string_view key, const Document& value) {
  if (value.is_object())
    return sys::is_one_of(key, {"tokens", "credentials", "oauthAccount", "claudeAiOauth", "mcpOAuth"});
  if (!value.is_string() || is_reference(value.get_string()) || table == "env_http_headers") return false;
  if (names_secret(key) || holds_private_key(value.get_string())) return true;
  // What a server is given is there to be secret, under any name.
  if (sys::is_one_of(table, {"headers", "http_headers"}))
    return !sys::is_one_of(sys::lowercase(key), {"accept", "content-type", "user-agent"});
  return sys::is_one_of(table, {"env", "environment"}) && looks_random(value.get_string());
}

void withhold_below(Document& value, std::string_view key, const std::string& place, Strings& withheld) {
  if (auto* object = value.if_object()) {
    for (auto* member = object->begin(); member != object->end();) {
      const std::string inner = (place.empty() ? "" : place + ".") + std::string(member->key());
      if (is_secret_member(key, member->key(), member->value())) {
        withheld.push_back(inner);
        member = object->erase(member);
      } else {
        withhold_below(member->value(), member->key(), inner, withheld);
        ++member;
      }
    }
  } else if (auto* array = value.if_array()) {
    bool follows_flag = false;
    for (auto& item : *array) {
      const std::string inner = sys::format("{}[{}]", place, &item - array->begin());
      const std::string word = item.is_string() ? std::string(item.get_string()) : "";
      if (follows_flag && !word.starts_with('-') && !is_reference(word)) {
        item = mask;
        withheld.push_back(inner);
      } else {
        withhold_below(item, key, inner, withheld);
      }
      follows_flag = word.starts_with("--") && !holds(word, "=") && names_secret(word);
    }
  } else if (std::string text(value.is_string() ? value.get_string() : ""); mask_within(text)) {
    value = text;
    withheld.push_back(place);
  }
}

Filtered filter_lines(std::string_view text) {
  Filtered result{.content = ""};
  for (size_t number = 1; !text.empty(); ++number) {
    std::string line(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(line.size());
    const size_t sign = std::min(line.find('='), line.find(": "));
    const std::string_view key = sys::trim(std::string_view(line).substr(0, sign));
    std::string value(sign == std::string::npos ? "" : sys::trim(std::string_view(line).substr(sign + 1)));
    std::erase_if(value, [](char c) { return c == '"' || c == '\''; });
    const bool is_secret = names_secret(key) && !is_reference(value) && !sys::is_one_of(value, {"true", "false"});
    if (is_secret || mask_within(line)) result.withheld.push_back(sys::format("line {}", number));
    if (!is_secret) *result.content += line;
  }
  return result;
}

}  // namespace

bool is_credential_store(std::string_view name) {
  const std::string lower = sys::lowercase(name);
  const auto ends_it = [&](std::string_view ending) { return lower.ends_with(ending); };
  if (std::ranges::any_of(std::array{".example", ".sample", ".template", ".dist", ".pub", ".md", ".js", ".ts", ".py"},
                          ends_it))
    return false;
  const std::string_view stem = std::string_view(lower).substr(0, lower.find('.', 1));
  return std::ranges::any_of(std::array{".key", ".p12", ".pfx", ".keystore", "tokens.json"}, ends_it) ||
         sys::is_one_of(stem, {".env", "credentials", ".credentials", "secrets", ".secrets", "oauth_creds", "id_rsa",
                               "id_ecdsa", "id_ed25519"}) ||
         sys::is_one_of(lower, {".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".password-store", "keyrings",
                                "gcloud", ".netrc", ".git-credentials", ".pgpass", ".pypirc", "auth.json",
                                "mcp-auth.json", "token", "token.json", "google_accounts.json", "hosts.yml"});
}

bool is_in_credential_store(std::string_view path) {
  return std::ranges::any_of(sys::split(path, '/'), [](const std::string& name) {
    const std::string lower = sys::lowercase(name);
    const auto has = [&](std::string_view word) { return lower.find(word) != std::string::npos; };
    return is_credential_store(name) || lower.ends_with("_history") || lower.ends_with(".pem") ||
           lower.ends_with("token") || std::ranges::any_of(std::array{"secret", "password", "credential"}, has) ||
           sys::is_one_of(lower, {".npmrc", ".yarnrc.yml", ".my.cnf", ".s3cfg", ".boto", ".claude.json", "gh", "rclone",
                                  ".terraform.d", ".mozilla", "google-chrome", "chromium", ".pki", ".xauthority"});
  });
}

Strings withhold_secrets(Document& document) {
  Strings withheld;
  withhold_below(document, "", "", withheld);
  return withheld;
}

Filtered without_secrets(std::string text, Format format) {
  if (is_structured(format)) {
    auto document = parse_document(text, format);
    if (!document) return {.withheld = {"all of it, since it is not valid and can't be searched for secrets"}};
    Strings withheld = withhold_secrets(*document);
    // An old secret is often left in a comment.
    const bool may_have_comments = holds(text, "#") || holds(text, "//") || holds(text, "/*");
    const bool is_clean = withheld.empty() && (!may_have_comments || filter_lines(text).withheld.empty());
    return {.content = is_clean ? std::move(text) : document_text(*document, format), .withheld = std::move(withheld)};
  }
  if (holds_private_key(text)) return {.withheld = {"all of it, since it holds a private key"}};
  if (format == Format::lines) return filter_lines(text);
  const bool is_binary = text.find('\0') != std::string::npos;
  const bool had_token = !is_binary && mask_tokens(text);
  const bool had_login = !is_binary && drop_url_logins(text);
  return {.content = std::move(text), .withheld = had_token || had_login ? Strings{"a token in its text"} : Strings{}};
}

}  // namespace hutch::settings
