#include "git/remotes.h"

#include <algorithm>

namespace hutch::git {
namespace {

bool is_url_part(std::string_view text, std::string_view marks) {
  return !text.starts_with('-') && std::ranges::all_of(text, [&](unsigned char c) {
    return (c < 0x80 && std::isalnum(c) != 0) || marks.find(static_cast<char>(c)) != std::string_view::npos;
  });
}

// The server's shell may get it without quotes, as it does from git-lfs.
bool is_safe_in_command(std::string path) {
  if (!sys::is_plain_text(path)) return false;
  std::erase_if(path, [](unsigned char c) { return c >= 0x80; });
  return is_url_part(path, "./-_~+@,=% ");
}

// By the longest rule of that kind.
std::optional<std::string> rewritten_url(const std::vector<Config::Item>& items, const std::string& url,
                                         std::string_view rule) {
  std::optional<std::string> result;
  size_t longest = 0;
  for (const auto& item : items) {
    if (!item.key.starts_with("url.") || !url.starts_with(item.value) || item.value.size() <= longest) continue;
    const KeyParts key(item.key);
    if (key.name != rule || !key.subsection) continue;
    longest = item.value.size();
    result = *key.subsection + url.substr(longest);
  }
  return result;
}

}  // namespace

std::string without_escapes(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto byte = text.starts_with('%') && text.size() > 2 ? sys::parse_number<unsigned char>(text.substr(1, 2), 16)
                                                               : std::nullopt;
    result += byte ? static_cast<char>(*byte) : text[0];
    text.remove_prefix(byte ? 3 : 1);
  }
  return result;
}

std::optional<Url> parse_url(std::string_view text) {
  Url url{.uses_ssh = !text.starts_with("https://")};
  const size_t scheme = text.find("://");
  const bool is_short = scheme == std::string_view::npos;
  if (!is_short && !sys::is_one_of(text.substr(0, scheme), {"https", "ssh", "git+ssh", "ssh+git"})) return std::nullopt;
  if (!is_short) text.remove_prefix(scheme + 3);

  const size_t end = text.find(is_short ? ':' : '/');
  if (end == std::string_view::npos) return std::nullopt;
  std::string_view place = text.substr(0, end);
  url.path = text.substr(is_short || (url.uses_ssh && text.substr(end).starts_with("/~")) ? end + 1 : end);
  if (const size_t at = place.rfind('@'); at != std::string_view::npos) {
    url.has_password = place.find(':') < at;
    url.user = place.substr(0, std::min(at, place.find(':')));
    place.remove_prefix(at + 1);
  }
  if (const size_t colon = place.find(':'); colon != std::string_view::npos) {
    url.port = sys::parse_number<uint16_t>(place.substr(colon + 1)).value_or(0);
    if (url.port == 0) return std::nullopt;
    place = place.substr(0, colon);
  }
  url.host = place;
  // Git decodes only the long form.
  if (url.uses_ssh) url.ssh_path = is_short ? url.path : without_escapes(url.path);
  const bool is_plain = is_url_part(url.host, ".-_") && is_url_part(url.user, url.uses_ssh ? ".-_+@" : ".-_+%") &&
                        is_url_part(url.path, "./-_~+@,=%") && is_safe_in_command(url.ssh_path);
  return is_plain && !url.host.empty() && !url.path.empty() ? std::optional(url) : std::nullopt;
}

std::vector<Remote> remotes_in(const std::vector<Config::Item>& items) {
  constexpr size_t most_remotes = 200;
  std::vector<Remote> remotes;
  for (const auto& item : items) {
    if (!item.key.ends_with("url") || remotes.size() >= most_remotes) continue;
    const KeyParts key(item.key);
    const bool is_remote = key.section == "remote";
    if (!key.subsection || (!is_remote && key.section != "submodule") || !sys::is_one_of(key.name, {"url", "pushurl"}))
      continue;
    const std::string url = rewritten_url(items, item.value, "insteadof").value_or(item.value);
    remotes.push_back({*key.subsection, item.value, url, key.name == "pushurl"});
    const std::string push_key = sys::format("remote.{}.pushurl", *key.subsection);
    if (!is_remote || std::ranges::count(items, push_key, &Config::Item::key) > 0) continue;
    const auto for_push = rewritten_url(items, item.value, "pushinsteadof");
    remotes.push_back({*key.subsection, item.value, for_push.value_or(url), true, for_push.has_value()});
  }
  return remotes;
}

}  // namespace hutch::git
