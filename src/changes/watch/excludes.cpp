#include "changes/watch/excludes.h"

#include <sys/file.h>

#include "changes/watch/provenance.h"
#include "mounts/placeholders.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::changes {
namespace {

// The line before each of hutch's patterns. The mount point's path follows.
constexpr std::string_view exclude_mark = "# hutch removes the next line, along with ";

// The user's own text, and the pairs of lines whose mount points are still there.
std::pair<std::string, std::set<std::string>> take_apart(std::string_view text, const sys::Path& ended) {
  std::string own;
  std::set<std::string> marked;
  while (!text.empty()) {
    const size_t end = text.find('\n');
    const bool is_marked = text.starts_with(exclude_mark) && end != std::string_view::npos;
    const std::string_view lines =
        text.substr(0, std::min(is_marked ? text.find('\n', end + 1) : end, text.size() - 1) + 1);
    if (!is_marked) {
      own += lines;
    } else if (const sys::Path path(text.substr(exclude_mark.size(), end - exclude_mark.size()));
               lines.ends_with("*\n") ? path != ended && sys::try_lstat(path) : mounts::is_placeholder_file(path)) {
      marked.emplace(lines);
    }
    text.remove_prefix(lines.size());
  }
  return {own, marked};
}

}  // namespace

// In place, since a rename would take the cover off it.
void Excludes::rewrite(const sys::Path& path, Copy& copy, const std::string& more, bool needs_cover) try {
  // The command can point a `.git` anywhere.
  if (!view_.is_open(path)) return;
  if (!more.empty()) ::mkdirat(sys::open_exact(path.parent().parent(), O_PATH | O_DIRECTORY).get(), "info", 0777);
  const sys::Fd file =
      sys::open_exact(path, O_RDWR | O_NONBLOCK | (more.empty() ? 0 : O_CREAT), more.empty() ? 0 : 0666);
  if (!S_ISREG(sys::stat_of(file.get()).st_mode)) return;
  for (int tries = 0; tries < 10 && ::flock(file.get(), LOCK_EX | LOCK_NB) != 0; ++tries) ::usleep(1000);
  const std::string old = sys::read_from_start(file);
  auto [text, marked] = take_apart(old + (more.empty() || old.empty() || old.ends_with('\n') ? "" : "\n") + more,
                                   has_ended_ ? watch_ : sys::Path());
  if (needs_cover && !copy.file && covers_.folder() >= 0) {
    const uint32_t slot = covers_.next_slot();
    copy.file = sys::open_file(Covers::name_of(slot), O_RDWR | O_CREAT | O_EXCL, 0644, covers_.folder());
    copy.given = sys::format("{}*\n{}", plan::temporary_prefix, text);
    sys::write_all(copy.file.get(), copy.given);
    covers_.place({slot, path});
  }
  if (!marked.empty() && !text.empty() && !text.ends_with('\n')) text += '\n';
  for (const auto& lines : marked) text += lines;
  if (text == old) return;
  sys::must("rewind a file", ::lseek, file.get(), 0, SEEK_SET);
  sys::write_all(file.get(), text);
  sys::must("shorten a file", ::ftruncate, file.get(), text.size());
} catch (const sys::Error&) {
  return;  // The repository is out of reach, or gone.
}

void Excludes::hide_temporaries(const sys::Path& path) {
  const sys::Path common = repository_around(path).second;
  if (common.empty() || watch_.text().find('\n') != std::string::npos) return;
  Copy& copy = files_[common / "info/exclude"];
  if (!std::exchange(copy.hides_temporaries, true)) {
    rewrite(common / "info/exclude", copy, sys::format("{}{}\n{}*\n", exclude_mark, watch_, plan::temporary_prefix),
            false);
  }
}

void Excludes::update(const sys::Paths& placeholders) {
  std::map<sys::Path, std::string> wanted;
  for (const auto& path : placeholders) {
    const auto [work_tree, common] = repository_around(path);
    if (work_tree.empty() || path.is_within(common) || path.text().find('\n') != std::string::npos) continue;
    include(common);
    wanted[common / "info/exclude"] +=
        sys::format("{}{}\n/{}\n", exclude_mark, path, sys::escape_glob(sys::relative_path(path, work_tree)));
  }
  for (auto& [path, copy] : files_) rewrite(path, copy, wanted[path], !wanted[path].empty());
}

void Excludes::finish() {
  has_ended_ = true;
  for (auto& [path, copy] : files_) {
    std::string added;
    const Strings given = sys::split(copy.given, '\n');
    const std::set known(given.begin(), given.end());
    const bool is_readable = copy.file && sys::stat_of(copy.file.get()).st_size <= static_cast<off_t>(sys::mebibyte);
    for (const auto& line : sys::split(is_readable ? sys::read_from_start(copy.file) : "", '\n')) {
      if (!known.contains(line)) added += line + "\n";
    }
    rewrite(path, copy, added, false);
  }
}

}  // namespace hutch::changes
