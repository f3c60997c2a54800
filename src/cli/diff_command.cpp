#include <algorithm>

#include "cli/commands.h"
#include "cli/history_subject.h"
#include "cli/output.h"
#include "cli/pager.h"
#include "cli/patch_output.h"
#include "history/checkpoint.h"
#include "history/drafts/differences.h"
#include "history/drafts/layers.h"
#include "history/git_data.h"

namespace hutch::cli {
namespace {

using history::Difference;
using history::Differences;
using history::FilePatch;

class DiffPrinter {
 public:
  DiffPrinter(const Arguments& arguments, const Subject& subject, Strings words)
      : subject_(subject),
        words_(std::move(words)),
        label_(arguments.get("from").value_or(config::Setting{}).value),
        is_stat_(arguments.has("stat")),
        shows_all_(arguments.has("all")) {}

  void print_run(const history::Timeline& run) {
    history::Store store(state_directory(), run.setting.project);
    const history::ObjectId before = run.at(label_.empty() ? history::Timeline::start : label_).tree;
    const history::Checkpoint* end = run.find(history::Timeline::end);
    const bool is_later = end != nullptr && !label_.empty() && &run.at(label_) >= end;
    if (end == nullptr && !run.is_live()) notes_.emplace_back("the run was cut off, so this shows later changes too");
    const history::ObjectId after =
        end != nullptr && !is_later ? end->tree : history::take_snapshot(store, history::present_of(store, run)).tree;
    Differences differences = history::differences_between(store, run, before, after, notes_);
    print_review(run.setting, std::move(differences), sys::HostFiles(), [](const std::string&) { return ""; });
  }

  void print_draft(history::Draft& draft) {
    history::Bases bases(draft);
    const history::Selection selection(draft, words_);
    const history::ObjectId since = label_.empty() || draft.holds() ? "" : history::timeline_of(draft).at(label_).tree;
    std::optional<history::Store> store;
    // The paths may be those of the run that holds these.
    Differences differences =
        since.empty()
            ? history::differences_of(draft, bases, subject_.run ? history::Selection() : selection, notes_)
            : history::differences_since(draft, bases, store.emplace(state_directory(), draft.project), since);
    if (!draft.holds()) {
      print_review(draft, std::move(differences), history::DraftedFiles(draft),
                   [&](const std::string& directory) { return draft.upper_of(directory); });
      return;
    }
    std::erase_if(differences, [&](const Difference& one) { return !selection.includes(one.path); });
    if (subject_.run && !differences.empty())
      note(sys::format("these are held until you land them with: hutch apply {} PATH", sys::shell_word(draft.name)));
    print_files(differences);
  }

  void finish() {
    if (is_stat_) {
      print_table(rows_, " ");
      print_line(sys::format(" {} changed, {}(+), {}(-)", sys::counted(rows_.size(), "file"),
                             sys::counted(added_, "insertion"), sys::counted(removed_, "deletion")));
    }
    for (const auto& text : notes_) is_for_reading() ? print_line(text) : sys::tell(text);
  }

 private:
  // In a pipe, standard output is a patch and nothing else.
  [[nodiscard]] bool is_for_reading() const { return is_stat_ || is_terminal_; }
  void note(const std::string& text) { is_terminal_ && !is_stat_ ? print_line(text) : notes_.push_back(text); }

  void print_review(const history::Setting& setting, Differences differences, const sys::FileTree& after,
                    const std::function<std::string(const std::string&)>& more_objects) {
    const history::Review review = history::sort_for_review(setting, std::move(differences), after,
                                                            history::Selection(setting, words_), shows_all_);
    for (const auto& line : history::describe_commits(bench_, setting, review.git_data, more_objects)) note(line);
    print_files(review.shown);
    Strings groups;
    for (const auto& [name, members] : review.ignored) groups.push_back(describe_group(name, members));
    if (!groups.empty())
      notes_.push_back("ignored, and shown only if named or with --all: " + sys::listed(groups, 100));
    for (const auto& one : review.git_data) {
      if (one.is_protected && !one.path.ends_with(".sample"))
        notes_.push_back(sys::format("the protected file {} changed too; name it to see how", one.path));
    }
  }

  void print_files(Differences files) {
    for (auto& one : files) {
      if (!one.is_against_host) continue;
      // As a patch, it would take back the host's change.
      const bool is_withheld = !is_for_reading() && !shows_all_;
      notes_.push_back(sys::format("the host has changed {} too, and what the draft started from was not kept; {}",
                                   one.path, is_withheld ? "--all compares the two" : "this compares the two"));
      if (is_withheld) one.before = {.mode = S_IFREG | 0644};
    }
    history::make_patches(bench_, files, {.is_for_applying = !is_for_reading(), .takes_any_size = shows_all_},
                          [&](const FilePatch& patch) {
                            if (is_stat_) {
                              add_row(patch);
                              return;
                            }
                            if (patch.form == FilePatch::Form::too_large && !patch.of->is_against_host) {
                              notes_.push_back(sys::format(
                                  "{} is too large to compare in little memory; --all does it anyway", patch.of->path));
                            }
                            patch.write_to([this](std::string_view piece) {
                              is_terminal_ ? print_patch_text(piece, !sys::get_env("NO_COLOR")) : print(piece);
                            });
                          });
  }

  void add_row(const FilePatch& patch) {
    const Difference& one = *patch.of;
    added_ += patch.added;
    removed_ += patch.removed;
    const std::string size = patch.text.empty()                      ? ""
                             : patch.form == FilePatch::Form::binary ? "binary"
                             : patch.form == FilePatch::Form::too_large
                                 ? sys::size_text(std::max(one.before.size, one.after.size))
                                 : sys::format("+{} -{}", patch.added, patch.removed);
    rows_.push_back({one.before.mode == 0  ? "new"
                     : one.after.mode == 0 ? "deleted"
                                           : "changed",
                     one.path, size, one.remark});
  }

  const Subject& subject_;
  Strings words_;
  std::string label_;
  bool is_stat_;
  bool shows_all_;
  bool is_terminal_ = ::isatty(STDOUT_FILENO) != 0;
  history::Workbench bench_{subject_.setting().project};
  Strings notes_;
  std::vector<Strings> rows_;
  size_t added_ = 0;
  size_t removed_ = 0;
};

}  // namespace

int diff_command(const Arguments& arguments) {
  auto [name, words] = name_and_paths(arguments);
  Subject subject = find_subject(name);
  DiffPrinter printer(arguments, subject, std::move(words));
  const Pager pager(!arguments.has("no-pager"), subject.setting().project);
  return with_access_to(subject.setting(), [&] {
    try {
      if (subject.run) printer.print_run(*subject.run);
      if (subject.draft) printer.print_draft(*subject.draft);
      printer.finish();
    } catch (const sys::Error& error) {
      if (error.code() != EPIPE) throw;
    }
    return 0;
  });
}

}  // namespace hutch::cli
