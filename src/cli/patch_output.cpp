#include "cli/patch_output.h"

#include <algorithm>

#include "cli/output.h"
#include "sys/error.h"

namespace hutch::cli {
namespace {

using history::Difference;

class Interview {
 public:
  Interview(const std::string& verb, history::Selection& selection) : verb_(verb), selection_(selection) {}

  void ask_about(const history::FilePatch& patch) {
    const Difference& one = *patch.of;
    const Strings pieces = history::split_hunks(patch);
    const bool has_hunks = pieces.size() > 2 && !one.is_against_host;
    // Only what was on the screen counts as reviewed.
    if (standing_ == 'a' && !one.is_protected) {
      note(one, true);
      return;
    }
    if (standing_ == 'q') {
      note(one, false);
      return;
    }
    patch.write_to([this](std::string_view piece) { print_patch_text(piece, has_colour_); });
    const std::string remark = one.is_protected     ? ", which is protected"
                               : one.remark.empty() ? ""
                                                    : " (" + one.remark + ")";
    const char answer = ask(sys::format("{} {}{}?", verb_, one.path, remark), has_hunks ? "ynhaq" : "ynaq");
    answer == 'h' ? ask_by_hunk(one, pieces) : note(one, answer == 'y' || answer == 'a');
  }

  void ask_about(const std::string& group, const history::Differences& members) {
    const char answer = standing_ != 0 ? standing_ : ask(sys::format("{} {}?", verb_, group), "ynaq");
    for (const auto& one : members) {
      if (!one.is_protected) note(one, answer == 'y' || answer == 'a');
    }
  }

 private:
  void note(const Difference& one, bool is_accepted) {
    (is_accepted ? selection_.accepted : selection_.declined).insert(one.path);
  }

  void ask_by_hunk(const Difference& one, const Strings& pieces) {
    Strings chosen;
    for (size_t i = 1; i < pieces.size() && standing_ != 'q'; ++i) {
      print_patch_text(pieces[i], has_colour_);
      if (ask(sys::format("{} hunk {} of {}?", verb_, i, pieces.size() - 1), "ynq") == 'y') chosen.push_back(pieces[i]);
    }
    note(one, !chosen.empty());
    if (!chosen.empty() && chosen.size() < pieces.size() - 1)
      selection_.in_part[one.path] = history::with_hunks(one.before.text(), chosen);
  }

  char ask(const std::string& question, std::string_view keys) {
    const std::map<char, std::string> words{
        {'y', "[y]es"}, {'n', "[n]o"}, {'h', "by [h]unk"}, {'a', "[a]ll the rest"}, {'q', "[q]uit asking"}};
    Strings offers;
    for (const char key : keys) offers.push_back(words.at(key));
    for (;;) {
      const std::string prompt = sys::format("{} {}:", sys::printable(question), sys::join(offers, ", "));
      print(has_colour_ ? "\x1b[1;34m" + prompt + "\x1b[0m " : prompt + " ");
      const std::string line = sys::lowercase(sys::trim(read_line()));
      if (line.empty() || keys.find(line[0]) == std::string_view::npos) continue;
      if (line[0] == 'a' || line[0] == 'q') standing_ = line[0];
      return line[0];
    }
  }

  static std::string read_line() {
    std::string line;
    for (char c = 0; c != '\n'; line += c) {
      if (sys::must("read your answer", ::read, STDIN_FILENO, &c, 1) == 1) continue;
      if (line.empty())
        throw sys::Error("the answers ended before the questions, so nothing was changed; q ends them early");
      break;
    }
    if (::isatty(STDIN_FILENO) == 0) print("\n");
    return line;
  }

  const std::string& verb_;
  history::Selection& selection_;
  bool has_colour_ = ::isatty(STDOUT_FILENO) != 0 && !sys::get_env("NO_COLOR");
  char standing_ = 0;  // The answer to all further questions.
};

}  // namespace

void print_patch_text(std::string_view text, bool has_colour) {
  std::string shown;
  bool in_header = false;
  for (const auto& line : sys::split(text, '\n')) {
    in_header = line.starts_with("diff --git ") || (in_header && !line.starts_with("@@"));
    const size_t kind = std::string_view("-+@").find(line[0]);
    const char* style = in_header ? "1" : kind == std::string_view::npos ? "0" : std::array{"31", "32", "36"}.at(kind);
    shown += has_colour ? sys::format("\x1b[{}m{}\x1b[0m\n", style, sys::printable(line, "\t"))
                        : sys::printable(line, "\t") + "\n";
  }
  print(shown);
}

std::string describe_group(const std::string& name, const history::Differences& members) {
  if (!name.ends_with('/')) return name;
  uint64_t bytes = 0;
  for (const auto& one : members) bytes += one.after.is_file() ? one.after.size : 0;
  return sys::format("{} ({}, {})", name, sys::counted(members.size(), "file"), sys::size_text(bytes));
}

bool choose_from(const history::Review& review, history::Workbench& bench, const std::string& verb,
                 history::Selection& selection) {
  Interview interview(verb, selection);
  history::Differences files = review.shown;
  std::ranges::copy_if(review.git_data, std::back_inserter(files), &Difference::is_protected);
  history::make_patches(bench, files, {}, [&](const history::FilePatch& patch) { interview.ask_about(patch); });
  history::Differences loose;
  Strings names;
  for (const auto& [name, members] : review.ignored) {
    if (name.ends_with('/')) {
      interview.ask_about("the ignored " + describe_group(name, members), members);
    } else {
      names.push_back(name);
      loose.push_back(members[0]);
    }
  }
  if (!loose.empty()) interview.ask_about("the ignored " + sys::listed(names), loose);
  if (!std::ranges::all_of(review.git_data, &Difference::is_protected))
    interview.ask_about("git's commits, branches and index", review.git_data);
  return !selection.accepted.empty();
}

}  // namespace hutch::cli
