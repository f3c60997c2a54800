#include "history/patch.h"

#include <algorithm>

#include "history/copy.h"
#include "sys/error.h"
#include "sys/path.h"
#include "sys/process.h"
#include "sys/temporary.h"

namespace hutch::history {
namespace {

bool is_patchable(const std::optional<sys::Stat>& side) {
  return side && (S_ISREG(side->st_mode) || S_ISLNK(side->st_mode));
}

bool has_terminal_controls(const std::string& path) {
  const auto link = sys::read_link(path);
  const std::string text =
      link ? *link : sys::try_read_file(path, 512 * sys::mebibyte).value_or("");  // Git calls a larger one binary.
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const auto next = static_cast<unsigned char>(text[i + 1]);
    const bool is_c0 = byte < 0x20 && byte != '\t' && byte != '\n' && byte != '\f' && (byte != '\r' || next != '\n');
    if (is_c0 || (byte == 0xC2 && next >= 0x80 && next < 0xA0)) return true;
  }
  return false;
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

// Both versions of each file, under numbers instead of names. Git then meets nothing that it could
// take for a repository, a configuration or an attributes file.
class Stage {
 public:
  explicit Stage(const Draft& draft) : draft_(draft), temporary_(draft.directory + "/diff") {
    for (const char* side : {"/a", "/b"}) sys::make_directories(directory_ + side);
    sys::replace_file(directory_ + "/attributes", "*.binary -diff\n", false);
  }

  void add(size_t number, const Change& change, bool encode_controls) const {
    const std::string host = sys::format("{}/{}", draft_.project, change.path);
    const std::string drafted = sys::format("{}/{}", draft_.upper(), change.path);
    const bool before = is_patchable(change.host);
    const bool after = is_patchable(change.drafted);
    const bool binary =
        encode_controls && ((before && has_terminal_controls(host)) || (after && has_terminal_controls(drafted)));
    const std::string name = std::to_string(number) + (binary ? ".binary" : ".file");
    if (before) copy_entry(AT_FDCWD, host, AT_FDCWD, sys::format("{}/a/{}", directory_, name), false);
    if (after) copy_entry(AT_FDCWD, drafted, AT_FDCWD, sys::format("{}/b/{}", directory_, name), false);
  }

  [[nodiscard]] std::string run_git(bool with_binary) const {
    Strings search = sys::split(sys::get_env("PATH").value_or("/usr/bin"), ':');
    std::erase_if(
        search, [&](const auto& entry) { return sys::is_within(sys::real_path(entry).value_or(""), draft_.project); });
    const auto git = sys::find_program("git", sys::join(search, ":"));
    if (!git) throw sys::Error("hutch diff needs git; install it");
    const sys::Fd output = sys::open_file(directory_ + "/patch", O_WRONLY | O_CREAT, 0600);
    const int status =
        sys::spawn(
            {.arguments = {*git, "-c", sys::format("core.attributesFile={}/attributes", directory_), "diff",
                           "--no-index", "--no-renames", "--no-prefix", with_binary ? "--binary" : "--patch", "a", "b"},
             .environment = {"GIT_DIR=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1"},
             .descriptors = {-1, output.get(), STDERR_FILENO},
             .directory = directory_})
            .wait();
    if (sys::shell_status(status) > 1)
      throw sys::Error(sys::format("git diff failed with status {}", sys::shell_status(status)));
    return sys::read_file(directory_ + "/patch", SIZE_MAX);
  }

 private:
  const Draft& draft_;
  sys::TemporaryDirectory temporary_;
  const std::string& directory_ = temporary_.path();
};

// Gives each file of git's output its name back.
std::vector<FilePatch> split_patches(std::string_view output, const std::vector<Change>& changes) {
  std::map<size_t, FilePatch> patches;
  FilePatch* patch = nullptr;
  bool in_header = false;
  while (!output.empty()) {
    std::string line(output.substr(0, std::min(output.find('\n'), output.size() - 1) + 1));
    output.remove_prefix(line.size());
    const auto named = [&](const char* side) { return git_quoted(side + patch->change->path); };
    if (line.starts_with("diff --git ")) {
      const size_t number = std::stoul(line.substr(line.rfind('/') + 1));
      patch = &patches.try_emplace(number, FilePatch{.change = &changes.at(number)}).first->second;
      line = sys::format("diff --git {} {}\n", named("a/"), named("b/"));
      in_header = true;
    } else if (patch == nullptr) {
      throw sys::Error("git diff printed something unexpected");
    } else if (in_header) {
      if (line.starts_with("--- a/")) line = sys::format("--- {}\n", named("a/"));
      if (line.starts_with("+++ b/")) line = sys::format("+++ {}\n", named("b/"));
      if (line.starts_with("Binary files "))
        line = sys::format("Binary files {} and {} differ\n", named("a/"), named("b/"));
      patch->binary |= line.starts_with("Binary files ") || line.starts_with("GIT binary patch");
      in_header = !line.starts_with("@@") && !line.starts_with("GIT binary patch");
    } else {
      patch->added += line.starts_with('+') ? 1 : 0;
      patch->removed += line.starts_with('-') ? 1 : 0;
    }
    patch->text += line;
  }
  std::vector<FilePatch> ordered;
  ordered.reserve(patches.size());
  for (auto& [number, one] : patches) ordered.push_back(std::move(one));
  return ordered;
}

}  // namespace

std::vector<FilePatch> make_patches(const Draft& draft, const std::vector<Change>& changes, bool for_applying) {
  if (changes.empty()) return {};
  const Stage stage(draft);
  for (size_t i = 0; i < changes.size(); ++i) stage.add(i, changes[i], for_applying);
  return split_patches(stage.run_git(for_applying), changes);
}

}  // namespace hutch::history
