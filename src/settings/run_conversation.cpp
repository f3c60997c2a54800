#include "settings/run_conversation.h"

#include <algorithm>

#include "settings/guarded_io.h"
#include "settings/shapes.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::settings {
namespace {

std::string first_uuid_in(std::string_view text) {
  constexpr std::string_view shape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
  const auto fits = [](char c, char wanted) {
    return wanted == '-' ? c == '-' : is_digit(c) || (c >= 'a' && c <= 'f');
  };
  const auto found = std::ranges::search(text, shape, fits);
  return {found.begin(), found.end()};
}

std::string start_of_transcript(const sys::Path& file) {
  const sys::Fd opened = sys::try_open_exact(file, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  std::string start(256, '\0');
  start.resize(std::max<ssize_t>(0, sys::attempt(::read, opened.get(), start.data(), start.size())));
  return start;
}

}  // namespace

std::vector<Conversation> conversations_since(const sys::Path& folder, const std::string& pattern, int64_t time) {
  std::vector<Conversation> found;
  if (pattern.empty()) return found;
  for (const auto& file : sys::expand_glob(sys::HostFiles(), sys::escape_glob(folder.text()) + "/" + pattern)) {
    const auto status = inspect_exactly(file);
    if (!status || !S_ISREG(status->st_mode) || sys::nanoseconds(status->st_mtim) < time) continue;
    std::string id = first_uuid_in(file.name());
    if (id.empty()) id = first_uuid_in(start_of_transcript(file));
    if (!id.empty()) found.push_back({id, sys::relative_path(file, folder), sys::nanoseconds(status->st_mtim)});
  }
  std::ranges::sort(found, std::greater(), &Conversation::changed);
  return found;
}

std::string last_id_in(std::string_view note) {
  constexpr size_t longest = 100;
  note = sys::trim(note);
  const std::string_view id = note.substr(note.rfind('\n') + 1);
  return id.size() <= longest && !id.starts_with('-') && std::ranges::all_of(id, is_token_character) ? std::string(id)
                                                                                                     : "";
}

}  // namespace hutch::settings
