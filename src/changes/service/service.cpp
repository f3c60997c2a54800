#include "changes/service/service.h"

#include "changes/land/apply.h"
#include "changes/land/lander.h"
#include "changes/land/shared_files.h"
#include "changes/land/undo.h"
#include "changes/review/diff.h"
#include "changes/review/folder_diff.h"
#include "changes/service/checkpoints.h"
#include "changes/service/confine.h"
#include "changes/service/keeping.h"
#include "changes/service/offers.h"
#include "changes/service/subject.h"
#include "changes/sources/draft_history.h"
#include "changes/sources/migration.h"
#include "changes/sources/overlay.h"
#include "changes/sources/retention.h"
#include "changes/watch/watch.h"
#include "config/caller.h"
#include "images/layer_packs.h"
#include "images/state_layers.h"
#include "mounts/helper/serve.h"
#include "plan/names.h"
#include "plan/own_layers.h"
#include "planner/process/containers.h"
#include "sys/file_tree.h"
#include "sys/format.h"
#include "sys/walk.h"

namespace hutch::changes {
namespace {

void tell_failure_of(const ipc::EngineChannel& channel, const std::function<void()>& work) try {
  work();
} catch (const sys::Error& error) {
  channel.send(ipc::Failure::of(error));
} catch (const std::bad_alloc&) {
  channel.send(ipc::Failure{"that needs more memory than the engine may take; name fewer paths", ENOMEM});
} catch (const std::exception& error) {
  channel.send(ipc::Failure{error.what()});
}

bool has_subordinate_ids() try {
  planner::find_subordinate_ids(sys::HostFiles(), config::Caller::current());
  return true;
} catch (const sys::Error&) {
  return false;  // Then no run had any.
}

bool may_have_other_users(const std::string& tree) {
  return sys::try_lstat(tree + "/roots") || sys::try_lstat(tree + "/images") || sys::try_lstat(tree + "/stack");
}

class EngineService {
 public:
  EngineService(const ipc::EngineChannel& channel, Catalogue catalogue)
      : channel_(channel), asker_(channel), catalogue_(std::move(catalogue)), state_(catalogue_.state_directory) {}

  template <class Other>
  void operator()(const Other& /*answer*/) {
    throw sys::Error("that is no request");
  }
  void operator()(const ipc::ListDrafts& /*request*/) { channel_.send(catalogue_.list_drafts()); }
  void operator()(const ipc::ListRuns& /*request*/) { channel_.send(catalogue_.list_runs()); }

  void operator()(const ipc::ListCheckpoints& request) {
    Subject subject = catalogue_.find(request.name);
    answer(reach_of(subject), [&](const Workbench& bench) { return list_checkpoints(bench.store, subject); });
  }

  void operator()(const ipc::SaveCheckpoint& request) {
    if (!request.project.empty()) catalogue_.here = sys::Path(request.project);
    Subject subject = catalogue_.find(request.name);
    answer(reach_of(subject),
           [&](const Workbench& bench) { return ipc::Outcome{save_checkpoint(bench.store, subject, request)}; });
  }

  void operator()(const ipc::ShowDiff& request) {
    Subject subject = catalogue_.find(request.name);
    answer(reach_of(subject, true), [&](const Workbench& bench) {
      ipc::Outcome outcome;
      if (subject.run) outcome.notes = show_run(bench, asker_, *subject.run, request);
      if (!subject.draft) return outcome;
      open_draft(bench.store, *subject.draft);
      std::ranges::move(show_draft(bench, asker_, *subject.draft, request, subject.run.has_value()),
                        std::back_inserter(outcome.notes));
      if (const Timeline apply = apply_of(*subject.draft); subject.draft->is_applied && apply.exists()) {
        outcome.notes.push_back(
            sys::format("the draft has been applied; to see what landed: hutch diff {}", sys::shell_word(apply.name)));
      }
      return outcome;
    });
  }

  void operator()(const ipc::DiffFolder& request) {
    const FolderDiff diff(request);
    confined({.state_directory = state_,
              .readable = diff.layers(),
              .has_other_users = has_subordinate_ids(),
              .uses_git = true},
             [&](const std::string& git) { return diff.show(asker_, git); });
  }

  void operator()(const ipc::ApplyDraft& request) {
    const Subject subject = find_draft(request.name, "apply");
    answer(reach_of(subject, true), [&](const Workbench& bench) {
      subject.scope().check_identity(subject.name);
      return apply_draft(bench, asker_, request);
    });
  }

  void operator()(const ipc::RebaseDraft& request) {
    const Subject subject = find_draft(request.name, "rebase");
    answer(reach_of(subject, true), [&](const Workbench& bench) {
      subject.scope().check_identity(subject.name);
      return rebase_draft(bench, request);
    });
  }

  void operator()(const ipc::UndoRun& request) {
    Subject subject = catalogue_.find(request.name);
    if (!subject.run && request.label.empty() && !request.is_last_turn) choose_apply(subject);
    if (subject.run && request.forces && request.asking != ipc::Say::only_showing)
      sys::make_directories(subject.run->scope.project, 0777);
    if (subject.run) check_is_there(subject, ", or build it again there: --force");
    Reach reach = reach_of(subject, true);
    if (subject.run) reach.writable.push_back(subject.run->kept_state);
    if (subject.run && !subject.run->applied_draft.empty() && !subject.run->settings.empty())
      std::ranges::copy(subject.run->scope.other_places, std::back_inserter(reach.writable));
    answer(reach, [&](const Workbench& bench) {
      if (subject.run) subject.run->scope.check_identity(subject.name);
      return subject.run ? undo_run(bench, asker_, *subject.run, request) : undo_draft(bench, subject.name, request);
    });
  }

  void operator()(const ipc::ForkDraft& request) {
    plan::check_name(request.new_name);
    Subject subject = catalogue_.find(request.name);
    if (has_draft(state_, request.new_name))
      throw sys::Error(sys::format("a draft is named {}; discard it, or choose another name", request.new_name));
    Reach reach = reach_of(subject);
    const std::string place = add_draft(reach, request.new_name);
    const images::Stack stack(state_, subject.scope().project, subject.name);
    const bool has_stack = !subject.run && stack.exists();
    // A fork that was killed may have left one.
    if (has_stack || images::Stack(state_, subject.scope().project, request.new_name).exists()) add_stack(reach, stack);
    answer(reach, [&](const Workbench& bench) {
      try {
        subject.run ? fork_run(bench.store, *subject.run, request.label, request.new_name)
                    : fork_draft(bench.store, *subject.draft, request.label, request.new_name);
      } catch (const sys::Error&) {
        ::rmdir(place.c_str());
        throw;
      }
      if (!has_stack || request.label.empty()) return ipc::Outcome{};
      return ipc::Outcome{
          .notes = {"no checkpoint has a root or a container store, so those were copied as they are now"}};
    });
  }

  void operator()(const ipc::Discard& request) {
    const bool is_draft =
        request.name.find('/') != std::string::npos || sys::try_lstat(plan::drafts_directory(state_) / request.name);
    if (const auto run = is_draft ? std::nullopt : catalogue_.find_run(request.name)) {
      discard_run(Timeline(*run));
      return;
    }
    Draft unwanted(state_, request.name, Draft::Access::write);
    try {
      unwanted.load();
    } catch (const sys::Error&) {
      unwanted.project.clear();  // One with a damaged record can be discarded all the same.
    }
    Reach reach = unwanted.project.empty() ? Reach{state_} : reach_of(unwanted);
    reach.writable.push_back(unwanted.directory);
    const images::Stack stack = unwanted.stack();
    const bool has_stack = stack.exists();
    if (has_stack && unwanted.project.empty()) reach.has_other_users = has_subordinate_ids();
    if (has_stack && !unwanted.project.empty()) add_stack(reach, stack);
    confined(reach, [&](const std::string&) {
      if (!unwanted.project.empty()) {
        ContentStore store(state_, unwanted.project);
        if (sys::try_lstat(store.journal())) abandon_landing(store, unwanted.directory);
      }
      unwanted.discard();
      if (has_stack && !unwanted.project.empty()) stack.release();
      return ipc::Outcome{};
    });
  }

  void operator()(const ipc::CollectCheckpoints& request) {
    answer(reach_of_store(request.project), [&](const Workbench& bench) {
      ContentStore& store = bench.store;
      if (!store.try_alone())
        return ipc::Outcome{.notes = {sys::format("kept the checkpoints of {}: they are in use", request.project)}};
      const bool had_any = store.usage() != 0;
      ipc::Outcome outcome{.notes = collect(store, request.drops_all ? 0 : UINT64_MAX)};
      if (had_any && store.usage() == 0 && outcome.notes.empty())
        outcome.notes.push_back(sys::format("removed the stored files of {}", request.project));
      if (store.usage() != 0) {
        const bool has_layers = !sys::list_directory(store.layers()).empty();
        outcome.notes.push_back(
            sys::format("kept the checkpoints of {} ({}{}){}", request.project, sys::size_text(store.usage()),
                        has_layers ? ", and the copies that drafts start from" : "",
                        request.drops_all ? " that drafts and live runs need" : "; --checkpoints removes them"));
      }
      return outcome;
    });
  }

  void operator()(const ipc::TendTrees& request) {
    using enum ipc::TendTrees::Work;
    Reach reach{state_};
    for (const auto& tree : request.trees) {
      (request.work == measure ? reach.readable : reach.writable)
          .push_back(request.work == measure ? tree : sys::parent_path(tree));
      reach.has_other_users |= may_have_other_users(tree);
    }
    reach.has_other_users = reach.has_other_users && has_subordinate_ids();
    confined(reach, [&](const std::string&) {
      ipc::TreeSizes sizes;
      for (const auto& tree : request.trees) {
        if (request.work == measure) sizes.bytes.push_back(sys::disk_usage(tree));
        if (request.work == remove) sys::remove_tree(tree);
      }
      return sizes;
    });
  }

  void operator()(const ipc::TendLayer& request) {
    using enum ipc::TendLayer::Work;
    const auto& [work, from, to] = request;
    Reach reach{state_, {to.parent()}, {from}};
    if (work == take_roots) {
      for (const auto& base : images::bases_of_roots(from)) reach.readable.push_back(base);
    }
    reach.has_other_users = (work == unpack || may_have_other_users(from)) && has_subordinate_ids();
    confined(reach, [&](const std::string&) {
      switch (request.work) {
        case take:
          images::take_layer(request.from, request.to);
          break;
        case take_roots:
          images::take_layer_of_roots(request.from, request.to);
          break;
        case start_on:
          plan::start_on_layer(request.from, request.to);
          break;
        case pack:
          images::pack_layer(request.from, request.to);
          break;
        case unpack:
          images::unpack_layer(request.from, request.to);
          break;
      }
      return ipc::Outcome{};
    });
  }

  void operator()(const ipc::SeparateLinks& request) {
    confined({state_, {request.project}},
             [&](const std::string&) { return ipc::Outcome{.notes = separate_links(request, state_)}; });
  }

  void operator()(const ipc::OfferFiles& request) {
    Reach reach = reach_of_store(request.project);
    reach.writable.push_back(plan::drafts_directory(state_));
    for (const auto& place : {plan::drafts_directory(state_), plan::held_list(state_, request.project)})
      sys::make_directories(place);
    for (const auto& file : request.files) reach.readable.push_back(file.path);
    reach.uses_git = true;
    confined(reach, [&](const std::string&) { return offer_files(request, state_); });
  }

  void operator()(const ipc::KeepRun& request) {
    Reach reach = reach_of(request.coverage);
    if (request.is_draft) add_draft(reach, request.name);
    reach.readable.push_back(request.kept_state);
    const images::Stack stack(state_, request.coverage.project, request.name);
    const auto is_in_stack = [&](const plan::DraftedState& part) { return stack.includes(part); };
    if (request.is_draft && (stack.exists() || std::ranges::any_of(request.drafted_state, is_in_stack)))
      add_stack(reach, stack);
    confined(reach, [&](const std::string&) { return keep_run(channel_, state_, request); });
  }

 private:
  void confined(const Reach& reach, const std::function<ipc::EngineMessage(const std::string& git)>& work) {
    run_confined(reach, [&](const std::string& git) { tell_failure_of(channel_, [&] { channel_.send(work(git)); }); });
  }

  void answer(const Reach& reach, const std::function<ipc::EngineMessage(const Workbench&)>& work) {
    confined(reach, [&](const std::string& git) {
      ContentStore store(state_, project_);
      return work(Workbench(store, git));
    });
  }

  std::string add_draft(Reach& reach, const std::string& name) const {
    plan::check_name(name);
    const std::string& place = reach.writable.emplace_back(plan::drafts_directory(state_) / name);
    sys::make_directories(place);
    return place;
  }

  static void add_stack(Reach& reach, const images::Stack& stack) {
    for (const auto& place : {stack.project_containers, stack.project_roots}) sys::make_directories(place);
    reach.writable.push_back(stack.project_containers);
    reach.readable.push_back(stack.project_roots);
    reach.has_other_users = reach.has_other_users || has_subordinate_ids();
  }

  Reach reach_of_store(const std::string& project) {
    project_ = project;
    Reach reach{state_,
                {plan::checkpoints_directory(state_, sys::Path(project)), plan::held_list(state_, sys::Path(project))}};
    sys::make_directories(reach.writable[0]);
    for (const auto& name : drafts_of(state_, project)) reach.writable.push_back(plan::drafts_directory(state_) / name);
    return reach;
  }

  Reach reach_of(const ipc::Coverage& coverage) {
    Reach reach = reach_of_store(coverage.project);
    reach.writable.push_back(coverage.project);
    if (!coverage.git_directory.empty()) reach.writable.push_back(coverage.git_directory);
    reach.has_other_users = coverage.has_containers;
    return reach;
  }

  Reach reach_of(const Subject& subject, bool uses_git = false) {
    const Scope& scope = subject.scope();
    Reach reach = reach_of(scope);
    reach.uses_git = uses_git;
    if (subject.draft) reach.writable.push_back(subject.draft->directory);
    // Root gives its files back only when its run ends, which a fork's copy never sees.
    if (subject.draft && !reach.has_other_users && subject.draft->stack().exists())
      reach.has_other_users = has_subordinate_ids();
    if (subject.draft && subject.draft->is_held)
      std::ranges::copy(subject.draft->other_places, std::back_inserter(reach.writable));
    // The stores that the repository borrows objects from.
    const sys::Path objects(scope.host_of(scope.git_directory.empty() ? ".git" : scope.git_directory) + "/objects");
    for (const auto& line :
         sys::split(uses_git ? sys::try_read_file(objects / "info/alternates").value_or("") : "", '\n')) {
      if (const auto other = sys::real_path(sys::join_path(objects, line)); other && other->ends_with("/objects"))
        reach.readable.push_back(*other);
    }
    return reach;
  }

  static void check_is_there(const Subject& subject, const char* other_way = "") {
    if (!sys::try_lstat(subject.scope().project)) {
      throw sys::Error(sys::format("{} belongs to {}, which is gone; if you moved that, move it back{}", subject.name,
                                   subject.scope().project, other_way));
    }
  }

  Subject find_draft(const std::string& name, const char* verb) const {
    Subject subject = catalogue_.find(name);
    if (!subject.draft) {
      throw sys::Error(
          sys::format("the run {0} changed the project itself, so there is nothing to {1}; to go back: hutch undo {0}",
                      sys::shell_word(name), verb));
    }
    subject.run.reset();
    check_is_there(subject);
    return subject;
  }

  [[nodiscard]] Timeline apply_of(const Draft& draft) const {
    return Timeline(plan::checkpoints_directory(state_, sys::Path(draft.project)) / "runs" / name_of_apply(draft.name));
  }

  // To undo a draft that has been applied is to undo that apply.
  void choose_apply(Subject& subject) const {
    Timeline apply = apply_of(*subject.draft);
    if (!apply.exists() && sys::try_lstat(subject.draft->directory + "/applied")) {
      throw sys::Error(
          sys::format("the draft {0} was applied, but no checkpoint of that is left, so it can't be taken back; to "
                      "empty the draft: hutch undo {0} --to start",
                      sys::shell_word(subject.name)));
    }
    if (!apply.exists()) return;
    apply.load();
    if (apply.began > subject.draft->began) {
      subject.run = std::move(apply);
    } else if (apply.checkpoints[0].time >= subject.draft->created) {
      throw sys::Error(
          sys::format("the draft {0} has run since it was applied; to take back that apply: hutch undo {1}; to empty "
                      "the draft: hutch undo {0} --to start",
                      sys::shell_word(subject.name), sys::shell_word(apply.name)));
    }
  }

  ipc::RunUndone undo_draft(const Workbench& bench, const std::string& name, const ipc::UndoRun& request) {
    if (!request.paths.empty() || request.asking == ipc::Say::each_file) {
      throw sys::Error(sys::format("a draft goes back only as a whole; to land part of it: hutch apply -i {}",
                                   sys::shell_word(name)));
    }
    Draft draft(state_, name, Draft::Access::write);
    open_draft(bench.store, draft);
    const Timeline timeline = timeline_of(draft);
    const Checkpoint& target = request.is_last_turn
                                   ? before_last_turn(timeline)
                                   : timeline.at(request.label.empty() ? Timeline::start : request.label);
    if (request.asking != ipc::Say::nothing) {
      asker_.send(ipc::Remark{sys::format("going back to {} would change, in the draft {}:", target.label, name)});
      summarize_steps(bench, asker_,
                      Overlay(bench.store, draft, target.tree).changes_since(Overlay(bench.store, draft)));
      if (request.asking == ipc::Say::only_showing) return {};
      if (asker_.offer("go back?", "yn") != 'y') return {.done = {"nothing was restored"}};
    }
    const std::string saved_as = rewind_draft(bench.store, draft, target.label);
    return {.done = {sys::format("the draft {} is as at {}{}", name, target.label,
                                 draft.stack().exists() ? ", but for its root and its container store" : ""),
                     sys::format("to take that back: hutch undo {} --to {}", sys::shell_word(name), saved_as)}};
  }

  void discard_run(const Timeline& run) {
    if (run.is_live()) {
      throw sys::Error(sys::format("the run {} is live; wait for it to end, or run `hutch stop {}`", run.name,
                                   sys::shell_word(run.name)));
    }
    // Its record may be damaged, but the store is in its project's directory.
    const std::string project = plan::decode_from_path(
        sys::relative_path(sys::normal_path(run.directory + "/../../.."), state_ / "v1/projects"));
    answer(reach_of(ipc::Coverage{.project = project}), [&](const Workbench& bench) {
      if (sys::try_lstat(bench.store.journal())) abandon_landing(bench.store, run.directory);
      forget_run(run.directory);
      return ipc::Outcome{.notes = collect(bench.store, UINT64_MAX)};
    });
  }

  const ipc::EngineChannel& channel_;
  Asker asker_;
  Catalogue catalogue_;
  sys::Path state_;
  std::string project_;
};

Catalogue open_catalogue() {
  const auto here = sys::real_path(".");
  // A run may have removed it.
  if (!here) sys::must("leave the directory", ::chdir, "/");
  const sys::Path state = config::Caller::current().state_directory;
  return {sys::HostFiles().resolve(state).path, sys::Path(here.value_or(sys::get_env("PWD").value_or("/")))};
}

}  // namespace

void serve(const ipc::EngineChannel& channel) {
  tell_failure_of(channel, [&] {
    auto request = channel.receive();
    if (!request) return;
    if (const auto* run = request->as<ipc::WatchRun>()) {
      watch_run(*run, std::move(request->descriptors));
    } else if (const auto* calls = request->as<ipc::AnswerCalls>()) {
      mounts::answer_calls(*calls, std::move(request->descriptors));
    } else {
      std::visit(EngineService(channel, open_catalogue()), request->message);
    }
  });
}

}  // namespace hutch::changes
