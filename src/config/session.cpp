#include "config/session.h"

#include <algorithm>

namespace hutch::config {
namespace {

const std::string* entry_naming(const Strings& entries, const std::string& name) {
  const auto found = std::ranges::find_if(
      entries, [&](const std::string& entry) { return sys::contains(sys::split(entry, ' '), name); });
  return found == entries.end() ? nullptr : &*found;
}

// Empty for a word that is no flag. A prompt may start with a dash too.
std::string flag_in(const std::string& word) {
  const std::string name = word.substr(0, word.find('='));
  const bool is_flag = name.starts_with('-') && name.find_first_not_of('-') != std::string::npos &&
                       name.find_first_of(" \t\n") == std::string::npos;
  return !is_flag ? "" : name.starts_with("--") ? name : name.substr(0, 2);
}

std::string background_among(const SessionSpec& spec, std::span<const std::string> words) {
  const auto found = std::ranges::find_if(spec.background, [&](const std::string& entry) {
    return !std::ranges::search(words, sys::split(entry, ' ')).empty();
  });
  return found == spec.background.end() ? "" : *found;
}

// Takes one flag and its values from the front of `words`.
void sort_flag(const SessionSpec& spec, std::span<const std::string>& words, AgentWords& sorted) {
  const std::string name = flag_in(words[0]);
  const bool is_bare = name == words[0];
  const size_t values =
      std::ranges::find_if(words.subspan(1), [](const auto& word) { return !flag_in(word).empty(); }) - words.begin() -
      1;
  const auto keep = [&](const std::string& entry, size_t count, bool adds_up) {
    const auto taken = words.first(std::min(words.size(), is_bare ? count + 1 : 1));
    sorted.flags.push_back({entry, Strings(taken.begin(), taken.end()), adds_up});
    words = words.subspan(taken.size());
  };
  const auto is_left_behind = [&](const std::string& word) {
    return entry_naming(spec.continues, word) != nullptr || entry_naming(spec.dropped, word) != nullptr;
  };
  sorted.continues |= entry_naming(spec.continues, name) != nullptr;
  sorted.has_conversation &= entry_naming(spec.commands, name) == nullptr;
  if (const auto* option = entry_naming(spec.options, name)) {
    keep(*option, 1, false);
  } else if (const auto* repeated = entry_naming(spec.repeated, name)) {
    keep(*repeated, 1, true);
  } else if (const auto* list = entry_naming(spec.lists, name)) {
    keep(*list, values, true);
  } else if (const auto* known = entry_naming(spec.switches, name); known != nullptr && (is_bare || name.size() > 2)) {
    keep(*known, 0, false);
  } else if (is_left_behind(name)) {
    words = words.subspan(1);
  } else if (is_bare ? values == 0 || is_left_behind(words[1]) : name.starts_with("--")) {
    keep(name, 0, true);
  } else {
    sorted.unknown.push_back(name);
    words = words.subspan(1);
  }
}

}  // namespace

AgentWords::AgentWords(const SessionSpec& spec, std::span<const std::string> words) {
  words = words.first(std::ranges::find(words, "--") - words.begin());
  background = background_among(spec, words);
  for (bool is_first = true; !words.empty();) {
    if (!flag_in(words[0]).empty()) {
      sort_flag(spec, words, *this);
      continue;
    }
    if (std::exchange(is_first, false)) has_conversation &= entry_naming(spec.commands, words[0]) == nullptr;
    continues |= entry_naming(spec.continues, words[0]) != nullptr;
    words = words.subspan(1);
  }
}

}  // namespace hutch::config
