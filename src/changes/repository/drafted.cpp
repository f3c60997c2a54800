#include "changes/repository/drafted.h"

#include <algorithm>
#include <set>

#include "sys/file_tree.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

std::string place_in_words(const Scope& scope, const GitPlace& place) {
  return place.common == ".git" || place.common == scope.git_directory ? "" : " in " + place.common;
}

void describe_unseen(const Commits& commits, const std::string& from, const std::string& to,
                     const std::set<std::string>* shown, Strings& lines) {
  constexpr size_t most_paths = 200;
  constexpr size_t most_lines = 2000;
  Strings unseen = commits.changed_paths(from, to);
  std::erase_if(unseen, [&](const std::string& path) { return shown != nullptr && shown->contains(path); });
  if (unseen.empty()) return;
  lines.push_back(sys::format("only these commits have the changes to {}:", sys::listed(unseen, 20)));
  unseen.resize(std::min(unseen.size(), most_paths));
  unseen.insert(unseen.begin(), {"diff-tree", "-r", "-p", from, to, "--"});
  Strings patch = sys::split(commits.ask(unseen).value_or(""), '\n');
  if (patch.size() > most_lines) {
    patch.resize(most_lines);
    patch.emplace_back("and more");
  }
  for (const auto& line : patch) lines.push_back("  " + line);
}

std::string describe_move(const Commits& commits, const std::string& from, const std::string& to) {
  if (to.empty()) return sys::format("deleted, was {:.10}", from);
  if (from.empty()) return sys::format("new, at {:.10}", to);
  return sys::format("{:.10} to {:.10}{}", from, to, commits.is_ancestor(from, to) ? "" : ", which drops commits");
}

class GitLandingPlanner {
 public:
  GitLandingPlanner(const DraftedRepository& context, const RepositoryChanges& repository)
      : context_(context),
        store_(context.bench.store),
        place_(repository.place),
        changes_(repository.changes),
        base_(store_, context.base, place_),
        drafted_(store_, context.drafted, place_),
        host_(store_, context.host, place_),
        on_host_(context.scope.host_of(place_.common)),
        where_(place_in_words(context.scope, place_)),
        edits_(store_, host_, "hutch: the draft " + sys::printable(context.draft)) {}

  GitLanding plan(bool leaves_checkout) {
    if (drafted_.head().empty() || host_.head().empty()) {
      result_.refusal = sys::format("the {} has no HEAD there; to land only the files, name them",
                                    host_.head().empty() ? "host" : "draft");
    } else if (host_.file("reftable").exists()) {
      plan_reftable();
    } else if (std::ranges::any_of(changes_, [&](const Change& change) {
                 return !sys::is_one_of(sys::base_name(change.path), {"ORIG_HEAD", "COMMIT_EDITMSG", "AUTO_MERGE"}) &&
                        part_of(place_, change.path) != GitPart::object &&
                        part_of(place_, change.path) != GitPart::incidental;
               })) {
      plan_refs_and_checkout(leaves_checkout);
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] bool is_as_base(const Change& change) const {
    return store_.are_same(context_.host(change.path), change.before);
  }

  void add_objects_as_files(bool only_large_files) {
    for (const auto& [path, before, after] : changes_) {
      if (after.is_regular() && is_git_object(path) &&
          (!only_large_files || path.find("/lfs/objects/") != std::string::npos) && !context_.host(path).exists())
        result_.objects.push_back({path, {}, after});
    }
  }

  // Its refs are in tables that only git reads, so they land together or not at all.
  void plan_reftable() {
    if (drafted_.has_same_checkout(base_)) return;
    if (!host_.has_same_checkout(base_)) {
      result_.refusal =
          "the repository has reftables, and the host has used git meanwhile; to land only the files, name them";
      return;
    }
    add_objects_as_files(false);
    for (const auto& [path, before, after] : changes_) {
      const GitPart part = part_of(place_, path);
      if (part == GitPart::ref || part == GitPart::checkout)
        result_.state.push_back({path, context_.host(path), after});
    }
  }

  void plan_refs_and_checkout(bool leaves_checkout) {
    moved_ = drafted_.refs_that_differ(base_, changes_);
    host_refs_ = git::read_refs(sys::HostFiles(), on_host_);
    std::string sample = std::max(drafted_.tip(), host_.tip());
    for (const auto& name : moved_) sample = std::max(sample, drafted_.ref(name));
    if (sample.empty() && host_.text("config").find("sha256") != std::string::npos) sample.assign(64, '0');
    sample_ = sample;
    Strings objects = context_.objects_of(place_.common);
    objects.insert(objects.begin(), on_host_ / "objects");
    commits_.emplace(context_.bench, objects, sample_, drafted_.text("shallow"));
    plan_other_checkouts();
    plan_checkout(leaves_checkout);
    for (const auto& name : moved_) plan_ref(name);
    std::ranges::move(edits_.carry_stash(base_.stash(), drafted_.stash()), std::back_inserter(tips_));
    for (const auto& [name, id] : edits_.refs()) tips_.push_back(id);
    add_objects_as_files(true);
    plan_objects();
    result_.state = edits_.finish();
  }

  // As a worktree that the draft has made in the project.
  void plan_other_checkouts() {
    for (const auto& one : git::work_trees_of(sys::HostFiles(), on_host_)) {
      const std::string own = context_.scope.path_of(one.directory);
      const bool lands_too = std::ranges::count(changes_, own + "/index", &Change::path) > 0;
      if (own != place_.own && !lands_too) checked_out_elsewhere_.insert(one.branch);
    }
    for (const auto& change : changes_) {
      if (part_of(place_, change.path) != GitPart::other_checkout || change.path.ends_with("/logs/HEAD")) continue;
      if (!is_as_base(change) && change.path.ends_with("/index") &&
          !store_.are_same(context_.host(change.path), change.after)) {
        result_.refusal = sys::format("the host has used the worktree {} meanwhile; to land only the files, name them",
                                      sys::base_name(sys::parent_path(change.path)));
      }
      take_as_it_is(change);
    }
  }

  void take_as_it_is(const Change& change) {
    edits_.put(change.path, context_.host(change.path), change.after);
    if (change.after.is_regular() && change.path.ends_with("/index")) indexes_.push_back(change.after);
    if (change.after.is_regular() && change.after.size < 4096)
      noted_.push_back(git::object_id_in(store_.text_of(change.after)));
  }

  void plan_checkout(bool leaves_checkout) {
    const std::string branch = drafted_.branch();
    result_.has_commits = drafted_.tip() != base_.tip() || drafted_.head() != base_.head();
    if (drafted_.has_same_checkout(base_) || drafted_.has_same_checkout(host_)) return;
    const bool is_branch_free =
        branch.empty() || (host_.ref(branch) == base_.ref(branch) && !checked_out_elsewhere_.contains(branch));
    if (!leaves_checkout && is_branch_free && host_.has_same_checkout(base_)) {
      for (const auto& change : changes_) {
        if (part_of(place_, change.path) == GitPart::checkout && !change.path.ends_with("/logs/HEAD"))
          take_as_it_is(change);
      }
      follows_host_checkout_ = true;
      if (drafted_.head() != base_.head() && !context_.is_rebase) {
        result_.notes.push_back(sys::format("HEAD{} is now {}, as in the draft", where_,
                                            branch.empty() ? "detached" : "on " + short_name(branch)));
      }
      tips_.push_back(drafted_.tip());
      return;
    }
    if (!result_.has_commits) {
      result_.notes.push_back(
          sys::format("the host has used git{} meanwhile, so what the draft has staged lands unstaged", where_));
      return;
    }
    if (!drafted_.tip().empty()) result_.committed = commits_->changed_paths(base_.tip(), drafted_.tip());
    const bool is_on_same_branch = drafted_.head() == base_.head() && host_.head() == base_.head();
    if (!leaves_checkout && (is_on_same_branch || context_.is_rebase) && !drafted_.is_busy() && !host_.is_busy() &&
        replay_onto_host())
      return;
    result_.leaves_checkout = true;
    if (branch.empty() && !drafted_.tip().empty()) divert("HEAD", drafted_.tip());
  }

  // Nothing if the commits don't apply there.
  std::optional<std::string> rebased(const std::string& base, const std::string& tip, const std::string& onto) {
    if (onto == base || onto.empty()) return tip;
    return tip.empty() || (!base.empty() && !commits_->is_ancestor(base, tip) && !commits_->is_ancestor(onto, tip))
               ? std::nullopt
               : commits_->replay(base, tip, onto);
  }

  bool replay_onto_host() {
    const auto tip = rebased(base_.tip(), drafted_.tip(), host_.tip());
    const auto index = tip && !tip->empty() ? commits_->carry_index(host_.index(), host_.tip(), *tip) : std::nullopt;
    if (!index) return false;
    const std::string branch = (drafted_.head() == base_.head() ? host_ : drafted_).branch();
    const std::string head = place_.own + "/HEAD";
    if (branch.empty() || branch != host_.branch()) {
      edits_.put(head, context_.host(head),
                 store_.add_text(branch.empty() ? *tip + "\n" : sys::format("ref: {}\n", branch)));
    }
    if (!branch.empty()) edits_.set_ref(branch, *tip);
    edits_.put(place_.own + "/index", host_.index(), *index);
    tips_.push_back(*tip);
    std::erase(moved_, drafted_.branch());
    result_.is_replayed = true;
    if (*tip == drafted_.tip() || base_.tip().empty()) return true;
    result_.renamed_by_host = commits_->renames(base_.tip(), host_.tip());
    result_.renamed_by_draft = commits_->renames(base_.tip(), drafted_.tip());
    result_.notes.push_back(sys::format("the draft's commits{} were rebased onto yours, and {} is now at {:.10}",
                                        where_, branch.empty() ? "HEAD" : short_name(branch), *tip));
    if (where_.empty()) return true;
    // A commit of the parent's may name them as they were.
    const std::string keeper = sys::format("refs/hutch/{}/{:.10}", as_ref_part(context_.draft), drafted_.tip());
    edits_.set_ref(keeper, drafted_.tip());
    result_.notes.push_back(sys::format(
        "they also stay as they were, at {}; if the draft committed that submodule, commit it again", keeper));
    return true;
  }

  // Git can't have both `a` and `a/b`.
  [[nodiscard]] bool clashes(const std::string& name) const {
    const auto stays = [&](const std::string& other) {
      return host_refs_.contains(other) && !(edits_.refs().contains(other) && edits_.refs().at(other).empty());
    };
    for (std::string above = sys::parent_path(name); above != "."; above = sys::parent_path(above)) {
      if (stays(above)) return true;
    }
    const auto below = host_refs_.lower_bound(name + "/");
    return below != host_refs_.end() && below->first.starts_with(name + "/") && stays(below->first);
  }

  void plan_ref(const std::string& name) {
    const std::string before = base_.ref(name);
    const std::string after = drafted_.ref(name);
    const std::string now = host_.ref(name);
    if (name == stash_ref || now == after) return;
    const bool is_checked_out =
        checked_out_elsewhere_.contains(name) || (name == host_.branch() && !follows_host_checkout_);
    const bool can_move = !is_checked_out && (after.empty() || !clashes(name));
    const bool is_branch = name.starts_with("refs/heads/");
    const auto id = !can_move                   ? std::nullopt
                    : now == before             ? std::optional(after)
                    : is_branch && !now.empty() ? rebased(before, after, now)
                                                : std::nullopt;
    if (id) {
      edits_.set_ref(name, *id);
      if (is_branch && !id->empty() && (name != drafted_.branch() || !follows_host_checkout_))
        result_.notes.push_back(sys::format("the draft's branch {} has landed{}", short_name(name), where_));
    } else if (after.empty()) {
      if (is_branch) {
        result_.notes.push_back(
            sys::format("the draft removed {}{}, which stays since the host has used it", short_name(name), where_));
      }
    } else if (!name.starts_with("refs/remotes/")) {  // The next fetch brings those.
      divert(name, after);
    }
  }

  void divert(const std::string& name, const std::string& id) {
    const bool is_drafts_own = name == drafted_.branch() || name == "HEAD";
    const std::string stem =
        sys::format("refs/{}/hutch{}{}{}", name.starts_with("refs/tags/") ? "tags" : "heads",
                    host_refs_.contains("refs/heads/hutch") ? "-" : "/", as_ref_part(context_.draft),
                    is_drafts_own ? "" : "-" + as_ref_part(sys::base_name(name)));
    const auto can_take = [&](const std::string& place) {
      return !clashes(place) && !checked_out_elsewhere_.contains(place) && place != host_.branch() &&
             !edits_.refs().contains(place) &&
             (!host_refs_.contains(place) || commits_->is_ancestor(host_refs_.at(place), id));
    };
    std::string place = stem;
    for (int number = 2; !can_take(place); ++number) place = sys::format("{}-{}", stem, number);
    if (host_.ref(place) != id) edits_.set_ref(place, id);
    result_.is_diverted |= is_drafts_own;
    result_.notes.push_back(
        sys::format("the draft's commits on {} are on the branch {}{}", short_name(name), short_name(place), where_));
  }

  // Nothing lands unless all that it points to is there, by the names that git gives the objects' content.
  void plan_objects() {
    std::ranges::copy(commits_->resolve(noted_), std::back_inserter(tips_));
    std::erase(tips_, "");
    if (tips_.empty() && indexes_.empty()) return;
    std::set<std::string> ids{host_.tip()};
    for (const auto& ref : host_refs_) ids.insert(ref.second);
    ids.erase("");
    const Strings known =
        drafted_.text("shallow") == host_.text("shallow") ? Strings(ids.begin(), ids.end()) : Strings{};
    const bool is_partial = host_.text("config").find("promisor") != std::string::npos;
    const std::string incoming = sys::format(
        "{}/{}", context_.scratch,
        as_ref_part(place_.common.substr(place_.common.size() - std::min<size_t>(place_.common.size(), 200))));
    sys::remove_tree(incoming);
    const auto needed = commits_->needed_by(tips_, indexes_, known, is_partial);
    Strings lacking;
    const Strings present =
        Commits(context_.bench, {on_host_ / "objects"}, sample_, "", "landed").resolve(needed.value_or(Strings{}));
    for (size_t i = 0; i < present.size(); ++i) {
      if (present[i].empty()) lacking.push_back((*needed)[i]);
    }
    if (needed && lacking.empty()) return;
    if (!needed || !commits_->pack(lacking, incoming) ||
        !Commits(context_.bench, {on_host_ / "objects", incoming}, sample_, drafted_.text("shallow"), "landed")
             .needed_by(tips_, indexes_, known, is_partial)) {
      result_.refusal =
          "git can't read all of the draft's commits, or can't pack them on a full disk; to land only the files, name "
          "them";
      return;
    }
    for (const char* ending : {".pack", ".idx"}) {
      for (const auto& file : sys::list_directory(incoming + "/pack")) {
        const std::string path = place_.common + "/objects/pack/" + file.name;
        if (file.name.ends_with(ending) && !context_.host(path).exists())
          result_.objects.push_back({path, {}, Entry::at(incoming + "/pack/" + file.name)});
      }
    }
  }

  const DraftedRepository& context_;
  ContentStore& store_;
  const GitPlace& place_;
  const ChangeSet& changes_;
  GitState base_;
  GitState drafted_;
  GitState host_;
  sys::Path on_host_;
  std::string where_;
  GitEdits edits_;
  std::optional<Commits> commits_;
  std::string sample_;
  git::Refs host_refs_;
  Strings moved_;
  std::set<std::string> checked_out_elsewhere_;
  bool follows_host_checkout_ = false;  // The host's becomes the draft's, as it is.
  Strings tips_;
  Strings noted_;  // In files such as MERGE_HEAD. Git does without those that are missing.
  std::vector<Entry> indexes_;
  GitLanding result_;
};

}  // namespace

GitLanding plan_git_landing(const DraftedRepository& context, const RepositoryChanges& repository,
                            bool leaves_checkout) {
  return GitLandingPlanner(context, repository).plan(leaves_checkout);
}

Strings describe_commits(const Workbench& bench, const Scope& scope, const RepositoryChanges& repository,
                         const Side& before, const Side& after, const Strings& objects,
                         const std::set<std::string>& shown) {
  constexpr size_t most_lines = 200;
  const GitState was(bench.store, before, repository.place);
  const GitState is(bench.store, after, repository.place);
  std::vector<std::array<std::string, 3>> moved;
  for (const auto& name : is.refs_that_differ(was, repository.changes)) {
    if (!name.starts_with("refs/remotes/")) moved.push_back({name, was.ref(name), is.ref(name)});
  }
  if (is.branch().empty() && is.tip() != was.tip()) moved.push_back({"HEAD", was.tip(), is.tip()});
  if (moved.empty()) return {};
  Strings known{was.tip()};
  for (const auto& [name, id] : git::read_refs(sys::HostFiles(), sys::Path(scope.host_of(repository.place.common)))) {
    if (name.starts_with("refs/heads/") || name.starts_with("refs/remotes/")) known.push_back(was.ref(name));
  }
  const Commits commits(bench, objects, std::max(moved[0][1], moved[0][2]), is.text("shallow"));
  const std::string where = place_in_words(scope, repository.place);
  Strings lines;
  for (const auto& [name, old_id, new_id] : moved) {
    if (lines.size() > most_lines) {
      lines.emplace_back("and more");
      break;
    }
    lines.push_back(sys::format("{}{}: {}", short_name(name), where, describe_move(commits, old_id, new_id)));
    const Strings news = new_id.empty() ? Strings{} : commits.list(new_id, known);
    for (const auto& commit : news) lines.push_back("  " + commit);
    const std::string from = old_id.empty() ? commits.ask_line({"merge-base", was.tip(), new_id}) : old_id;
    if (news.empty() || from.empty() || !where.empty() || name == stash_ref) continue;
    // A file that the draft has changed again since shows only as it is now.
    describe_unseen(commits, from, new_id, new_id == is.tip() ? &shown : nullptr, lines);
  }
  return lines;
}

}  // namespace hutch::changes
