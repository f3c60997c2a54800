#include "changes/review/diff.h"

#include <algorithm>
#include <map>
#include <set>

#include "changes/land/carry.h"
#include "changes/review/patch.h"
#include "changes/sources/draft_history.h"
#include "changes/sources/run.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

using Form = ipc::ShowDiff::Form;

ipc::FileSummary summary_of(const FilePatch& patch) {
  using enum ipc::FileSummary::Kind;
  const Difference& one = *patch.of;
  return {.path = one.path,
          .kind = !one.before.exists()  ? added
                  : !one.after.exists() ? removed
                                        : changed,
          .form = patch.text.empty() ? FilePatch::Form::untracked_kind : patch.form,
          .added = patch.added,
          .removed = patch.removed,
          .bytes = static_cast<uint64_t>(std::max(one.before.size, one.after.size)),
          .remark = one.remark};
}

class DiffWriter {
 public:
  DiffWriter(const Workbench& bench, const Asker& asker, const Scope& scope, const ipc::ShowDiff& request)
      : bench_(bench), asker_(asker), scope_(scope), request_(request) {}

  void write(const Review& review, const Side& before, const Side& after,
             const std::function<Strings(const std::string&)>& objects_of) {
    ChangeSet git_data(review.git_data.begin(), review.git_data.end());
    std::set<std::string> shown;
    for (size_t i = 0; i < review.shown.size() && !git_data.empty(); ++i) shown.insert(review.shown[i].path);
    for (const auto& repository : take_repositories(bench_.store, scope_, git_data, after)) {
      Strings objects = objects_of(repository.place.common);
      objects.push_back(scope_.host_of(repository.place.common + "/objects"));
      for (const auto& line : describe_commits(bench_, scope_, repository, before, after, objects, shown)) remark(line);
    }
    write_files(review.shown);
    Strings groups;
    for (const auto& [name, members] : review.ignored) groups.push_back(describe_group(name, members));
    if (!groups.empty()) notes.push_back("ignored, and shown only if named or with --all: " + sys::listed(groups, 100));
    for (const auto& one : review.git_data) {
      if (one.is_protected)
        notes.push_back(sys::format("the protected file {} changed too; name it to see how", one.path));
    }
  }

  // In a pipe, the output is a patch and nothing else.
  void remark(const std::string& text) {
    request_.form == Form::to_read ? asker_.send(ipc::Remark{text}) : notes.push_back(text);
  }

  Strings notes;

 private:
  void write_files(const Differences& files) {
    const auto take = [&](const FilePatch& patch) {
      if (request_.form == Form::summary) {
        asker_.send(summary_of(patch));
        return;
      }
      const Difference& one = *patch.of;
      if (bench_.store.is_lost(one.before) || bench_.store.is_lost(one.after)) {
        notes.push_back(sys::format("{} can't be compared, since one of its versions was not kept", one.path));
      } else if (patch.form == FilePatch::Form::too_large) {
        notes.push_back(sys::format("{} is too large to compare in little memory; --all does it anyway", one.path));
      }
      patch.write_to(bench_.store, [this](std::string_view piece) { add_text(piece); });
    };
    make_patches(bench_, files,
                 {.is_for_applying = request_.form == Form::to_apply, .takes_any_size = request_.shows_all}, take);
    if (!text_.empty()) asker_.send(ipc::PatchText{std::exchange(text_, {})});
  }

  // Each message ends with a line, unless one is longer than a message.
  void add_text(std::string_view piece) {
    constexpr size_t most_bytes = sys::mebibyte;
    while (!piece.empty()) {
      const std::string_view next = piece.substr(0, most_bytes);
      piece.remove_prefix(next.size());
      text_ += next;
      if (text_.size() < most_bytes / 4) continue;
      const size_t size = std::min(text_.rfind('\n'), text_.size() - 1) + 1;
      asker_.send(ipc::PatchText{text_.substr(0, size)});
      text_.erase(0, size);
    }
  }

  const Workbench& bench_;
  const Asker& asker_;
  const Scope& scope_;
  const ipc::ShowDiff& request_;
  std::string text_;
};

// Takes out what can't or mustn't be shown, and names it.
Strings take_unseen(ContentStore& store, const Timeline& run, ChangeSet& changes) {
  std::map<std::string, Strings> unseen;
  const HiddenFiles hidden(store, run);
  std::erase_if(changes, [&](const Change& change) {
    const auto& [path, was, is] = change;
    const Gap gap = is.gap != Gap::none ? is.gap : was.gap;
    if (path.ends_with("__pycache__")) return true;
    if (hidden.includes(change)) {
      if (change.involves_a_file()) unseen["changed, and not shown as it was hidden from the run"].push_back(path);
      return true;
    }
    if (gap == Gap::none || (was.is_directory() && is.is_directory() && was.gap == is.gap && is.content.empty()))
      return gap != Gap::none;
    const std::string example =
        is.is_directory() && was.exists() && !is.has_tree() ? " (such as " + is.content + ")" : "";
    unseen[sys::format("{}, and not shown as it is {}",
                       !was.exists()  ? "new"
                       : !is.exists() ? "removed"
                                      : "changed",
                       describe(gap))]
        .push_back(path + (was.is_directory() || is.is_directory() ? "/" : "") + example);
    return true;
  });
  Strings notes;
  for (const auto& [what, paths] : unseen) notes.push_back(sys::format("{}: {}", what, sys::listed(paths, 20)));
  return notes;
}

}  // namespace

Strings show_run(const Workbench& bench, const Asker& asker, const Timeline& run, const ipc::ShowDiff& request) {
  ContentStore& store = bench.store;
  const Checkpoint& from = run.at(request.from.empty() ? Timeline::start : request.from);
  const Checkpoint* end = run.find(Timeline::end);
  const Checkpoint* to = !request.to.empty()                                       ? &run.at(request.to)
                         : end != nullptr && (request.from.empty() || &from < end) ? end
                                                                                   : nullptr;
  const ObjectId after = to != nullptr ? to->tree : take_snapshot(store, present_of(store, run)).tree;
  ChangeSet changes = store.trees.changes(from.tree, after);
  DiffWriter writer(bench, asker, run.scope, request);
  writer.notes = take_unseen(store, run, changes);
  if (to == nullptr && end == nullptr && !run.is_live())
    writer.notes.emplace_back("the run was cut off, so this shows later changes too");
  const Side later = store.trees.side(after);
  writer.write(sort_for_review(store, run.scope, as_differences(std::move(changes)), later,
                               Selection(run.scope, request.paths), request.shows_all),
               store.trees.side(from.tree), later, [](const std::string&) { return Strings{}; });
  return std::move(writer.notes);
}

Strings show_draft(const Workbench& bench, const Asker& asker, const Draft& draft, const ipc::ShowDiff& request,
                   bool has_run) {
  ContentStore& store = bench.store;
  const auto overlay_at = [&](const std::string& label) {
    return label.empty() || draft.is_held ? Overlay(store, draft)
                                          : Overlay(store, draft, timeline_of(draft).at(label).tree);
  };
  const Selection selection(draft, request.paths);
  const Overlay after = overlay_at(request.to);
  const bool is_pending =
      draft.is_held || (request.to.empty() && (request.from.empty() || request.from == Timeline::start));
  const std::optional<Overlay> before =
      is_pending ? std::nullopt : std::optional(overlay_at(request.from.empty() ? Timeline::start : request.from));
  Differences changes = before ? as_differences(after.changes_since(*before)) : pending_differences(after);
  // The paths may be those of the run that holds these.
  if (!has_run && is_pending) check_named(draft, selection, after);
  DiffWriter writer(bench, asker, draft, request);
  const Review review =
      review_of_draft(store, draft, after, std::move(changes), selection, request.shows_all, writer.notes);
  if (has_run && !review.shown.empty()) {
    writer.remark(
        sys::format("these are held until you land them with: hutch apply {} PATH", sys::shell_word(draft.name)));
  }
  writer.write(review, before ? before->side() : after.base_side(), after.side(),
               [&](const std::string& directory) { return objects_of(store, draft, directory); });
  return std::move(writer.notes);
}

void summarize_steps(const Workbench& bench, const Asker& asker, const ChangeSet& steps) {
  constexpr size_t most_shown = 100;
  Differences files;
  size_t count = 0;
  for (const auto& step : steps) {
    if (is_git_object(step.path) || (!step.involves_a_file() && step.before.gap == Gap::none)) continue;
    if (++count <= most_shown) files.push_back({step});
  }
  make_patches(bench, files, {}, [&](const FilePatch& patch) { asker.send(summary_of(patch)); });
  if (count > most_shown) asker.send(ipc::Remark{sys::format("and {}", sys::counted(count - most_shown, "more file"))});
}

std::string summarize_changes(const ContentStore& store, const Scope& scope, const ChangeSet& changes,
                              bool names_files) {
  Strings files;
  bool has_git_data = false;
  for (const auto& change : changes) {
    if (scope.hidden_above(change.path) != nullptr || change.path.ends_with("__pycache__")) continue;
    if (scope.is_git_data(change.path)) {
      has_git_data = has_git_data || (change.involves_a_file() &&
                                      !are_equivalent(store, scope, change.path, change.before, change.after));
    } else if (change.involves_a_file()) {
      files.push_back(change.path);
    } else if (change.after.gap == Gap::ignored && !change.after.content.empty() && change.before.exists()) {
      files.push_back(change.path + "/");
    }
  }
  if (files.empty()) return has_git_data ? "no files changed, only git's commits, branches or index" : "";
  return sys::format("{} changed{}{}", sys::counted(files.size(), "file"),
                     names_files ? ": " + sys::listed(files, 3) : "",
                     has_git_data ? ", and so did git's commits, branches or index" : "");
}

}  // namespace hutch::changes
