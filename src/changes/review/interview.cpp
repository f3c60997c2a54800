#include "changes/review/interview.h"

#include <algorithm>

#include "changes/review/patch.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

class Interview {
 public:
  Interview(const ContentStore& store, const Asker& asker, const std::string& verb, Selection& selection)
      : store_(store), asker_(asker), verb_(verb), selection_(selection) {}

  void ask_about(const FilePatch& patch) {
    const Difference& one = *patch.of;
    const Strings pieces = split_hunks(patch);
    // Only what was on the screen counts as reviewed.
    if (standing_ == 'q' || (standing_ == 'a' && !one.is_protected)) {
      note(one, standing_ == 'a');
      return;
    }
    patch.write_to(store_, [this](std::string_view piece) { asker_.send(ipc::PatchText{std::string(piece)}); });
    const std::string remark = one.is_protected     ? ", which is protected"
                               : one.remark.empty() ? ""
                                                    : " (" + one.remark + ")";
    const char answer = ask(sys::format("{} {}{}?", verb_, one.path, remark), pieces.size() > 2 ? "ynhaq" : "ynaq");
    answer == 'h' ? ask_by_hunk(one, pieces) : note(one, answer == 'y' || answer == 'a');
  }

  void ask_about(const std::string& group, const Differences& members) {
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
      asker_.send(ipc::PatchText{pieces[i]});
      if (ask(sys::format("{} hunk {} of {}?", verb_, i, pieces.size() - 1), "ynq") == 'y') chosen.push_back(pieces[i]);
    }
    note(one, !chosen.empty());
    if (!chosen.empty() && chosen.size() < pieces.size() - 1)
      selection_.in_part[one.path] = with_hunks(store_.text_of(one.before), chosen);
  }

  char ask(const std::string& question, const std::string& keys) {
    const char answer = asker_.offer(question, keys);
    if (answer == 'a' || answer == 'q') standing_ = answer;
    return answer;
  }

  const ContentStore& store_;
  const Asker& asker_;
  const std::string& verb_;
  Selection& selection_;
  char standing_ = 0;  // The answer to all further questions.
};

}  // namespace

bool choose_from(const Workbench& bench, const Asker& asker, const Review& review, const std::string& verb,
                 Selection& selection) {
  Interview interview(bench.store, asker, verb, selection);
  Differences files = review.shown;
  std::ranges::copy_if(review.git_data, std::back_inserter(files), &Difference::is_protected);
  make_patches(bench, files, {}, [&](const FilePatch& patch) { interview.ask_about(patch); });
  Differences loose;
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

}  // namespace hutch::changes
