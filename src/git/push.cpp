#include "git/push.h"

#include <fnmatch.h>

#include <algorithm>
#include <functional>

#include "git/refs.h"

namespace hutch::git {
namespace {

constexpr size_t length_bytes = 4;
constexpr size_t max_packet_bytes = 65520;
constexpr std::string_view flush_packet = "0000";

std::string packet_of(std::string_view text) { return sys::format("{:04x}{}", text.size() + length_bytes, text); }

bool is_full_id(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

// False unless it is "OLD NEW REF", or another line that git sends there.
bool take_command(Push& push, std::string_view line) {
  if (line.ends_with('\n')) line.remove_suffix(1);
  if (line.starts_with("shallow ")) return is_full_id(line.substr(8));
  if (const size_t end = line.find('\0'); end != std::string_view::npos) {
    std::string words(line.substr(end + 1));
    std::ranges::replace_if(words, [](unsigned char c) { return c < ' '; }, ' ');
    std::ranges::move(sys::split(words, ' '), std::back_inserter(push.capabilities));
    line = line.substr(0, end);
  }
  push.is_signed = line == "push-cert";
  if (push.is_signed) return true;
  auto update = Push::Update::parse(line);
  // A server would take only one of two for the same ref.
  if (!update || std::ranges::count(push.updates, update->ref, &Push::Update::ref) > 0) return false;
  push.updates.push_back(std::move(*update));
  return true;
}

// Hands over each whole packet, and keeps the rest.
void take_packets(std::string& bytes, const std::function<void(std::string_view)>& take) {
  size_t at = 0;
  while (bytes.size() - at >= length_bytes) {
    const size_t size =
        std::max(sys::parse_number<size_t>(bytes.substr(at, length_bytes), 16).value_or(0), length_bytes);
    if (at + size > bytes.size()) break;
    take(std::string_view(bytes).substr(at + length_bytes, size - length_bytes));
    at += size;
  }
  bytes.erase(0, at);
}

std::optional<std::string> objection_to(const Push::Update& update, const Strings& patterns) {
  if (update.deletes()) return "a sandbox can't delete refs; do that outside";
  if (!update.drops_commits && is_permitted_ref(update.ref, patterns)) return std::nullopt;
  constexpr std::string_view branches = "refs/heads/";
  const auto shortened = [&](const std::string& ref) {
    return ref.substr(ref.starts_with(branches) ? branches.size() : 0);
  };
  if (update.drops_commits) {
    return sys::format(
        "this would drop commits that no sandbox of this project pushed; fetch them and build on them, or to permit "
        "it: --git-push {}",
        sys::shell_word("+" + shortened(update.ref)));
  }
  Strings permitted;
  std::ranges::transform(patterns, std::back_inserter(permitted), shortened);
  return sys::format("pushes go only to {}; to permit this one: --git-push {}", sys::listed(permitted),
                     sys::shell_word(shortened(update.ref)));
}

}  // namespace

std::optional<Push::Update> Push::Update::parse(std::string_view line) {
  const size_t size = line.find(' ');
  if (size == std::string_view::npos || line.size() < (2 * size) + 2 || line[(2 * size) + 1] != ' ')
    return std::nullopt;
  Update update{std::string(line.substr(0, size)), std::string(line.substr(size + 1, size)),
                std::string(line.substr((2 * size) + 2))};
  const bool is_valid =
      is_full_id(update.from) && is_full_id(update.to) && update.ref.size() <= 1024 && is_ref_name(update.ref);
  return is_valid ? std::optional(std::move(update)) : std::nullopt;
}

std::vector<std::pair<std::string, bool>> PushReport::take(std::string_view bytes) {
  std::vector<std::pair<std::string, bool>> settled;
  const auto take_line = [&](std::string_view line) {
    if (line.starts_with("ok ") || line.starts_with("ng "))
      settled.emplace_back(line.substr(3, line.find_first_of(" \n", 3) - 3), line.starts_with("ok "));
  };
  take_packets(packets_.append(bytes), [&](std::string_view packet) {
    packet.starts_with('\1') ? take_packets(band_.append(packet.substr(1)), take_line) : take_line(packet);
  });
  return settled;
}

Push inspect_push(std::string_view bytes) {
  Push push;
  const auto in_state = [&](Push::State state) {
    push.state = state;
    return std::move(push);
  };
  for (size_t at = 0; bytes.size() - at >= length_bytes;) {
    const auto size = sys::parse_number<size_t>(bytes.substr(at, length_bytes), 16);
    if (size == 0) return in_state(Push::State::complete);
    if (!size || *size <= length_bytes || *size > max_packet_bytes) return in_state(Push::State::malformed);
    if (at + *size > Push::max_bytes) return in_state(Push::State::too_large);
    if (at + *size > bytes.size()) break;
    if (!take_command(push, bytes.substr(at + length_bytes, *size - length_bytes)))
      return in_state(Push::State::malformed);
    if (push.is_signed) return in_state(Push::State::complete);
    if (push.updates.size() > Push::max_updates) return in_state(Push::State::too_large);
    at += *size;
  }
  return push;
}

bool is_permitted_ref(const std::string& ref, const Strings& patterns) {
  return std::ranges::any_of(patterns,
                             [&](const auto& pattern) { return ::fnmatch(pattern.c_str(), ref.c_str(), 0) == 0; });
}

std::optional<std::string> find_objection(const Push& push, const Strings& patterns) {
  if (push.state == Push::State::too_large)
    return sys::format("a push has at most {} refs, in 1 MiB of commands; push fewer at once", Push::max_updates);
  if (push.state != Push::State::complete) return "this is not a push that git would send";
  if (push.is_signed) return "a sandbox can't sign a push; add --no-signed";
  // Servers act on them: they merge, skip checks and set variables.
  const auto asks_for_options = [](const std::string& word) { return word.find("push-options") != std::string::npos; };
  if (std::ranges::any_of(push.capabilities, asks_for_options))
    return "a sandbox can't send push options; leave out -o";
  for (const auto& update : push.updates) {
    if (auto objection = objection_to(update, patterns)) return objection;
  }
  const auto asks_for_report = [](const std::string& word) { return word.starts_with("report-status"); };
  if (!push.updates.empty() && std::ranges::none_of(push.capabilities, asks_for_report))
    return "a push must ask for the server's report";
  return std::nullopt;
}

std::string declining_report(const Push& push, const Strings& patterns, const std::string& objection) {
  const bool is_about_refs =
      push.state == Push::State::complete &&
      std::ranges::any_of(push.updates, [&](const auto& one) { return objection_to(one, patterns).has_value(); });
  const bool has_all_refs = push.state == Push::State::complete && !push.is_signed;
  std::string report = packet_of(has_all_refs ? "unpack ok\n" : sys::format("unpack hutch: {}\n", objection));
  for (const auto& update : push.updates) {
    const std::string why =
        is_about_refs ? objection_to(update, patterns).value_or("another ref of this push was refused") : objection;
    report += packet_of(sys::format("ng {} hutch: {}\n", update.ref, why.substr(0, 4000)));
  }
  report += flush_packet;
  if (!sys::contains(push.capabilities, "side-band-64k")) return report;

  constexpr size_t band_bytes = max_packet_bytes - length_bytes - 1;
  std::string banded;
  for (size_t at = 0; at < report.size(); at += band_bytes) banded += packet_of('\1' + report.substr(at, band_bytes));
  return banded.append(flush_packet);
}

bool is_signable(std::string_view text) {
  const size_t space = text.find(' ');
  const size_t end = text.find('\n');
  if (end == std::string_view::npos || space > end || !is_full_id(text.substr(space + 1, end - space - 1)))
    return false;
  const std::string_view header = text.substr(0, text.find("\n\n"));
  const auto has = [&](std::string_view field) { return header.find(field) != std::string_view::npos; };
  if (text.starts_with("tree ")) return has("\nauthor ") && has("\ncommitter ");
  return text.starts_with("object ") && has("\ntype ") && has("\ntag ");
}

}  // namespace hutch::git
