#include "changes/review/patch.h"

#include <map>

#include "sys/format.h"

namespace hutch::changes {
namespace {

constexpr size_t most_files_at_once = 500;
constexpr int64_t most_bytes_at_once = int64_t{8} << 20;

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
  text.remove_prefix(line.size());
  return line;
}

// No more than the size that it was seen with.
void read_in_blocks(const ContentStore& store, const Entry& version,
                    const std::function<void(std::string_view)>& take) {
  const sys::Fd file = store.open(version);
  file ? static_cast<void>(for_each_block(file.get(), version.size, take))
       : take(S_ISLNK(version.mode) ? version.content : "");
}

struct TextFacts {
  size_t lines = 0;
  bool has_controls = false;  // That a terminal would obey.
};

TextFacts facts_of(const ContentStore& store, const Entry& version) {
  TextFacts facts;
  unsigned char last = '\n';
  read_in_blocks(store, version, [&](std::string_view block) {
    for (const unsigned char byte : block) {
      facts.lines += last == '\n' ? 1 : 0;
      facts.has_controls |= (byte < 0x20 && byte != '\t' && byte != '\n' && byte != '\f' && byte != '\r') ||
                            (last == '\r' && byte != '\n') || (last == 0xC2 && byte >= 0x80 && byte < 0xA0);
      last = byte;
    }
  });
  facts.has_controls |= last == '\r';
  return facts;
}

// As git writes a path that is not plain ASCII.
std::string git_quoted(const std::string& path) {
  std::string text;
  for (const unsigned char c : path) {
    if (c >= 0x20 && c < 0x7F && c != '"' && c != '\\') {
      text += static_cast<char>(c);
    } else {
      text += {'\\', static_cast<char>('0' + (c >> 6)), static_cast<char>('0' + ((c >> 3) & 7)),
               static_cast<char>('0' + (c & 7))};
    }
  }
  return text == path && path.find(' ') == std::string::npos ? text : '"' + text + '"';
}

std::string_view git_mode(const Entry& version) {
  return S_ISLNK(version.mode) ? "120000" : (version.mode & S_IXUSR) != 0 ? "100755" : "100644";
}

int64_t bytes_of(const Difference& one) {
  return (one.before.is_file() ? one.before.size : 0) + (one.after.is_file() ? one.after.size : 0);
}

// One `diff --git` section. A file that becomes a link, or the reverse, has two. Either side may be null.
struct Section {
  FilePatch* patch;
  const Entry* before;
  const Entry* after;

  [[nodiscard]] std::string named(const char* side) const {
    const std::string& path = patch->of->path;
    return git_quoted(side + path.substr(path.starts_with('/') ? 1 : 0));
  }

  [[nodiscard]] std::string old_name() const { return before != nullptr ? named("a/") : "/dev/null"; }
  [[nodiscard]] std::string new_name() const { return after != nullptr ? named("b/") : "/dev/null"; }
  [[nodiscard]] std::string differ() const {
    return sys::format("Binary files {} and {} differ\n", old_name(), new_name());
  }

  [[nodiscard]] std::string mode_lines() const {
    if (before == nullptr) return sys::format("new file mode {}\n", git_mode(*after));
    if (after == nullptr) return sys::format("deleted file mode {}\n", git_mode(*before));
    if (git_mode(*before) == git_mode(*after)) return "";
    return sys::format("old mode {}\nnew mode {}\n", git_mode(*before), git_mode(*after));
  }

  // Git saw the content under a number, so the names and modes come from here.
  void write(std::string_view from_git) const {
    const std::string modes = mode_lines();
    const bool is_large = patch->form == FilePatch::Form::too_large;
    if (modes.empty() && from_git.empty() && !is_large) return;
    std::string& text = patch->text += sys::format("diff --git {} {}\n{}", named("a/"), named("b/"), modes);
    // With no `index` line, git apply would pass over it in silence.
    if (is_large) text += "index 1111111..2222222\n" + differ();
    if (patch->whole_file != nullptr) {
      const auto range = [](size_t lines) { return lines == 0 ? "0,0" : sys::format("1,{}", lines); };
      text += sys::format("--- {}\n+++ {}\n@@ -{} +{} @@\n", old_name(), new_name(), range(patch->removed),
                          range(patch->added));
    }
    while (!from_git.empty() && !from_git.starts_with("@@") && !from_git.starts_with("GIT binary patch")) {
      const std::string_view line = take_line(from_git);
      if (line.starts_with("index ")) {
        text += line.substr(0, line.find_first_of(" \n", 6));
        text += modes.empty() ? sys::format(" {}\n", git_mode(*after)) : "\n";
      }
      if (line.starts_with("--- ")) text += sys::format("--- {}\n+++ {}\n", old_name(), new_name());
      if (line.starts_with("Binary files ")) {
        text += differ();
        patch->form = FilePatch::Form::binary;
      }
    }
    text += from_git;
    if (from_git.starts_with("GIT")) patch->form = FilePatch::Form::binary;
    while (patch->form == FilePatch::Form::text && !from_git.empty()) {
      const char mark = take_line(from_git)[0];
      patch->added += mark == '+' ? 1 : 0;
      patch->removed += mark == '-' ? 1 : 0;
    }
  }
};

// Decides what becomes of a file that git would need too much memory for.
void weigh(const ContentStore& store, FilePatch& patch, PatchOptions options) {
  const Difference& one = *patch.of;
  if (store.is_lost(one.before) || store.is_lost(one.after)) patch.form = FilePatch::Form::too_large;
  if (static_cast<size_t>(bytes_of(one)) <= FilePatch::most_lines || patch.form == FilePatch::Form::too_large) return;
  const bool is_one_sided = one.before.is_file() != one.after.is_file();
  const bool is_counted = !store.is_binary(one.before) && !store.is_binary(one.after) &&
                          (is_one_sided || bytes_of(one) <= FilePatch::most_bytes);
  const TextFacts before = is_counted ? facts_of(store, one.before) : TextFacts{};
  const TextFacts after = is_counted ? facts_of(store, one.after) : TextFacts{};
  if (is_counted && is_one_sided && !(options.is_for_applying && (before.has_controls || after.has_controls))) {
    patch.whole_file = one.after.is_file() ? &one.after : &one.before;
    patch.added = after.lines;
    patch.removed = before.lines;
  } else if (!options.takes_any_size &&
             (bytes_of(one) > FilePatch::most_bytes || before.lines + after.lines > FilePatch::most_lines)) {
    patch.form = FilePatch::Form::too_large;
  }
}

void add_sections(FilePatch& patch, std::vector<Section>& sections) {
  const Entry* before = patch.of->before.is_file() ? &patch.of->before : nullptr;
  const Entry* after = patch.of->after.is_file() ? &patch.of->after : nullptr;
  if (before != nullptr && after != nullptr && S_ISLNK(before->mode) != S_ISLNK(after->mode))
    sections.push_back({&patch, std::exchange(before, nullptr), nullptr});
  if (before != nullptr || after != nullptr) sections.push_back({&patch, before, after});
}

void stage(const Workbench& bench, const Section& section, size_t number, PatchOptions options) {
  const auto needs_encoding = [&](const Entry* side) {
    return options.is_for_applying && side != nullptr && !bench.store.is_binary(*side) &&
           facts_of(bench.store, *side).has_controls;
  };
  const std::string name =
      sys::format("{}.{}", number, needs_encoding(section.before) || needs_encoding(section.after) ? "binary" : "file");
  if (section.before != nullptr) bench.put("a/" + name, *section.before);
  if (section.after != nullptr) bench.put("b/" + name, *section.after);
}

// Each section of git's output, without its first line, by the number of its file.
std::map<size_t, std::string_view> split_output(std::string_view output) {
  std::map<size_t, std::string_view> sections;
  while (!output.empty()) {
    const std::string first(take_line(output));
    if (!first.starts_with("diff --git ")) throw sys::Error("git diff printed something unexpected");
    const size_t size = std::min(output.find("\ndiff --git "), output.size() - 1) + 1;
    sections[std::stoul(first.substr(first.rfind('/') + 1))] = output.substr(0, size);
    output.remove_prefix(std::min(size, output.size()));
  }
  return sections;
}

std::vector<FilePatch> patches_of(const Workbench& bench, const std::vector<const Difference*>& differences,
                                  PatchOptions options) {
  std::vector<FilePatch> patches(differences.size());
  std::vector<Section> sections;
  for (size_t i = 0; i < patches.size(); ++i) {
    patches[i].of = differences[i];
    weigh(bench.store, patches[i], options);
    add_sections(patches[i], sections);
  }
  for (const char* side : {"a", "b"}) Workbench::clear(side);
  Workbench::put("attributes", "*.binary -diff\n");
  for (size_t i = 0; i < sections.size(); ++i) {
    if (sections[i].patch->form != FilePatch::Form::too_large && sections[i].patch->whole_file == nullptr)
      stage(bench, sections[i], i, options);
  }
  const auto [status, output] = bench.git({{"diff", "--no-index", "--no-renames", "--no-prefix",
                                            options.is_for_applying ? "--binary" : "--patch", "a", "b"}});
  if (status > 1) throw sys::Error(sys::format("git diff failed with status {}", status));
  auto from_git = split_output(output);
  for (size_t i = 0; i < sections.size(); ++i) sections[i].write(from_git[i]);
  return patches;
}

}  // namespace

void FilePatch::write_to(const ContentStore& store, const std::function<void(std::string_view)>& take) const {
  take(text);
  if (whole_file == nullptr) return;
  std::string piece;
  bool is_in_line = false;
  read_in_blocks(store, *whole_file, [&](std::string_view block) {
    while (!block.empty()) {
      if (!is_in_line) piece += added > 0 ? '+' : '-';
      piece += take_line(block);
      is_in_line = piece.back() != '\n';
    }
    // Whole lines, unless one is longer than a block.
    const size_t size = std::min(piece.rfind('\n'), piece.size() - 1) + 1;
    take(std::string_view(piece).substr(0, size));
    piece.erase(0, size);
  });
  if (is_in_line) take(piece + "\n\\ No newline at end of file\n");
}

void make_patches(const Workbench& bench, const Differences& differences, PatchOptions options,
                  const std::function<void(const FilePatch&)>& take) {
  for (auto next = differences.begin(); next != differences.end();) {
    std::vector<const Difference*> batch;
    for (int64_t bytes = 0; next != differences.end() && batch.size() < most_files_at_once; ++next) {
      bytes += bytes_of(*next);
      if (!batch.empty() && bytes > most_bytes_at_once) break;
      batch.push_back(&*next);
    }
    for (const auto& patch : patches_of(bench, batch, options)) take(patch);
  }
}

Strings split_hunks(const FilePatch& patch) {
  Strings pieces{""};
  const bool has_hunks =
      S_ISREG(patch.of->before.mode) && S_ISREG(patch.of->after.mode) && patch.form == FilePatch::Form::text;
  for (std::string_view rest = patch.text; !rest.empty();) {
    if (has_hunks && rest.starts_with("@@ ")) pieces.emplace_back();
    pieces.back() += take_line(rest);
  }
  return pieces;
}

std::string with_hunks(std::string_view text, const Strings& hunks) {
  std::string result;
  size_t next_line = 1;
  for (std::string_view hunk : hunks) {
    const size_t first = std::stoul(std::string(take_line(hunk).substr(4)));
    for (; next_line < first && !text.empty(); ++next_line) result += take_line(text);
    while (!hunk.empty()) {
      std::string_view line = take_line(hunk);
      if (hunk.starts_with('\\')) line.remove_suffix(1);  // "No newline at end of file".
      if (line[0] == ' ' || line[0] == '+') result += line.substr(1);
      if ((line[0] == ' ' || line[0] == '-') && !text.empty()) {
        take_line(text);
        ++next_line;
      }
    }
  }
  return result += text;
}

}  // namespace hutch::changes
