#pragma once

#include <variant>

#include "ipc/failure.h"
#include "plan/plan.h"
#include "sys/files.h"

// What hutch, the library and the runner ask of the engine, and what it answers. Its first message is its one request,
// by which it confines itself. Any request may end in a Failure.
namespace hutch::ipc {

// What the changes of a run or draft are about.
struct Coverage {
  std::string project;
  std::string git_directory;  // If it is outside the project.
  Strings other_places;       // Further writable grants that have protected paths.
  Strings guards;             // Absolute patterns, as in the plan.
  Strings unguarded;
  Strings hidden;  // Relative to the project.
  bool holds_settings = false;
  bool protects_git = false;
  bool has_containers = false;  // So some files may belong to their users.
  plan::Undo::Bounds bounds;

  static Coverage of(const plan::Plan& plan);

  void fields(auto& each) {
    each(project, git_directory, other_places, guards, unguarded, hidden, holds_settings, protects_git, has_containers,
         bounds);
  }
};

// The last answer to a request that has no other.
struct Outcome {
  std::string text;  // Such as a label.
  Strings notes;

  void fields(auto& each) { each(text, notes); }
};

struct ListDrafts {};

struct DraftList {
  struct Row {
    std::string name;
    std::string created;
    std::string project;
    bool is_held = false;
    bool is_applied = false;

    void fields(auto& each) { each(name, created, project, is_held, is_applied); }
  };

  std::vector<Row> rows;
  Strings problems;

  void fields(auto& each) { each(rows, problems); }
};

// Of the project that the caller is in.
struct ListRuns {};

struct RunList {
  struct Row {
    std::string name;
    std::string started;
    std::string agent;
    uint32_t checkpoints = 0;
    bool is_draft = false;
    bool is_live = false;

    void fields(auto& each) { each(name, started, agent, checkpoints, is_draft, is_live); }
  };

  std::vector<Row> rows;
  Strings problems;

  void fields(auto& each) { each(rows, problems); }
};

// Here and below, an empty name stands for the latest run, and paths are relative to the caller's directory.
struct ListCheckpoints {
  std::string name;

  void fields(auto& each) { each(name); }
};

struct CheckpointList {
  struct Row {
    std::string label;
    std::string time;
    std::string by;
    std::string prompt;
    std::string changes;  // Since the one before, in words.

    void fields(auto& each) { each(label, time, by, prompt, changes); }
  };

  std::string agent;
  std::vector<Row> rows;

  void fields(auto& each) { each(agent, rows); }
};

enum class Taker : uint8_t { hutch, user, command };
// Between the end of a turn and the beginning of the next, the agent is idle.
enum class Turn : uint8_t { unknown, begins, ends };

struct SaveCheckpoint {
  std::string name;
  std::string project;  // If the caller is not in it.
  std::string label;    // Without one, the engine makes one up.
  Taker taker = Taker::user;
  Turn turn = Turn::unknown;
  std::string prompt;

  void fields(auto& each) { each(name, project, label, taker, turn, prompt); }
};

// It is answered with any number of PatchText, Remark and FileSummary, and then an Outcome.
struct ShowDiff {
  enum class Form : uint8_t { to_apply, to_read, summary };

  std::string name;
  Strings paths;
  std::string from;
  std::string to;
  bool shows_all = false;
  Form form = Form::to_apply;

  void fields(auto& each) { each(name, paths, from, to, shows_all, form); }
};

struct PatchText {
  std::string text;

  void fields(auto& each) { each(text); }
};

// What belongs before the patch that follows it.
struct Remark {
  std::string text;

  void fields(auto& each) { each(text); }
};

struct FileSummary {
  enum class Kind : uint8_t { added, changed, removed };
  enum class Form : uint8_t { text, binary, too_large, untracked_kind };

  std::string path;
  Kind kind = Kind::changed;
  Form form = Form::text;
  uint64_t added = 0;  // Lines.
  uint64_t removed = 0;
  uint64_t bytes = 0;
  std::string remark;

  void fields(auto& each) { each(path, kind, form, added, removed, bytes, remark); }
};

// How much the person has a say, while a request is carried out.
enum class Say : uint8_t { nothing, once, each_file, only_showing };
enum class Merging : uint8_t { none, clean, with_markers };

// From the engine, which waits for a Chosen.
struct Offer {
  std::string question;
  std::string keys;  // Of y, n, h(unk), a(ll) and q(uit).

  void fields(auto& each) { each(question, keys); }
};

struct Chosen {
  char key = 'n';
};

struct ApplyDraft {
  std::string name;
  Strings paths;
  Merging merging = Merging::none;
  bool spares_protected = false;  // Naming a protected path is no review of it.
  Say asking = Say::nothing;

  void fields(auto& each) { each(name, paths, merging, spares_protected, asking); }
};

// It is answered as an ApplyDraft is.
struct RebaseDraft {
  std::string name;
  Merging merging = Merging::clean;

  void fields(auto& each) { each(name, merging); }
};

struct DraftLanded {
  std::string project;
  Strings refusals;  // If there are any, nothing was changed.
  bool could_merge = false;
  bool was_declined = false;
  bool is_incomplete = false;  // The notes say what still waits.
  uint64_t files = 0;
  uint64_t merged = 0;
  Strings with_markers;
  Strings notes;
  std::string replaced;  // Where the files that were replaced or deleted are kept, if any were.

  void fields(auto& each) {
    each(project, refusals, could_merge, was_declined, is_incomplete, files, merged, with_markers, notes, replaced);
  }
};

struct UndoRun {
  std::string name;
  Strings paths;
  std::string label;  // Empty for the start, or for a draft's latest apply.
  bool is_last_turn = false;
  bool forces = false;
  Say asking = Say::nothing;

  void fields(auto& each) { each(name, paths, label, is_last_turn, forces, asking); }
};

struct RunUndone {
  Strings done;  // For people, as are those that were left.
  Strings left;
  bool has_failed = false;  // Something that should have gone back could not.

  void fields(auto& each) { each(done, left, has_failed); }
};

struct ForkDraft {
  std::string name;
  std::string new_name;
  std::string label;

  void fields(auto& each) { each(name, new_name, label); }
};

struct Discard {
  std::string name;

  void fields(auto& each) { each(name); }
};

// Drops a project's checkpoints that are past their time, or those of all ended runs.
struct CollectCheckpoints {
  std::string project;
  bool drops_all = false;

  void fields(auto& each) { each(project, drops_all); }
};

// The runner's work on what its agents keep, to which they may have given any mode or owner.
struct TendTrees {
  enum class Work : uint8_t { measure, remove };

  Work work = Work::measure;
  Strings trees;

  void fields(auto& each) { each(work, trees); }
};

// The same for the layers that such trees lie on. It makes `to`, and is answered with an Outcome.
struct TendLayer {
  enum class Work : uint8_t {
    take,        // A layer of a state that nothing is writing.
    take_roots,  // A layer of only the roots of a project, or of a draft's stack.
    start_on,    // A state on a layer.
    pack,        // A file of a layer.
    unpack,
  };

  Work work = Work::take;
  sys::Path from;
  sys::Path to;

  void fields(auto& each) { each(work, from, to); }
};

struct TreeSizes {
  std::vector<uint64_t> bytes;

  void fields(auto& each) { each(bytes); }
};

// Takes a run's first checkpoint, or prepares its draft, and answers with an Outcome. The engine then waits for
// RunStarts and RunEnds, and answers the second. If the supervisor dies instead, it does the same work.
struct KeepRun {
  std::string name;
  std::string agent;
  Coverage coverage;
  bool is_draft = false;
  Strings mounted;  // In a draft: the paths of the project on which something is mounted.

  std::string kept_state;
  Strings settings;  // The imports' copies in there.
  Strings busy_settings;
  std::vector<plan::DraftedState> drafted_state;

  void fields(auto& each) {
    each(name, agent, coverage, is_draft, mounted, kept_state, settings, busy_settings, drafted_state);
  }
};

struct RunStarts {};
struct RunEnds {};

// A protected path, as it was seen.
struct Sighting {
  sys::Path path;
  sys::Stat status{};
  bool is_held = false;
  bool is_deep = false;  // Found by a walk that skips ignored folders.

  void fields(auto& each) { each(path, status, is_held, is_deep); }
};

// Keeps what a run does to protected files off the host. All else passes on the channel that comes with it.
struct WatchRun {
  std::string name;
  uint32_t number = 0;  // A live grant adds a watch.
  sys::Path state_directory;
  sys::Path directory;  // The caller's.
  Coverage coverage;
  bool is_draft = false;
  bool has_namespaces = false;  // So the command can get around a mount.
  bool has_other_users = false;
  bool has_ended = false;  // Only the host's side is left to check.
  bool is_late = false;    // The command may have run before the engine looks.
  int64_t began = 0;
  std::vector<plan::MountStep> steps;
  std::vector<plan::Guard> guards;
  std::vector<Sighting> before;  // What matched those at the start.
  sys::Paths writable;
  sys::Paths outputs;
  sys::Paths repositories;
  sys::Paths removable;
  sys::Paths placeholders;
  plan::Survey survey;
  std::vector<plan::GitConfig> git_configs;
  Sighting fetch_head;
  // Which come with it, of: the channel, init, the mount watch's channel, the copies, the folder of git's configs, the
  // view's root and the mount namespace.
  std::vector<uint8_t> has_handle;

  void fields(auto& each) {
    each(name, number, state_directory, directory, coverage, is_draft, has_namespaces, has_other_users, has_ended,
         is_late, began, steps, guards, before, writable, outputs, repositories, removable, placeholders, survey,
         git_configs, fetch_head, has_handle);
  }
};

// Makes the process a sandbox's file helper. With: its channel, the listener, the spawner, the mount namespace, and the
// copies if there are any.
struct AnswerCalls {
  plan::View view;
  sys::Path project;
  sys::Path git_common_directory;
  plan::GitHelp git_help;
  bool learns = false;

  void fields(auto& each) { each(view, project, git_common_directory, git_help, learns); }
};

// Gives the files in these folders an inode of their own, if they share one with a file elsewhere.
struct SeparateLinks {
  std::string project;
  Strings folders;

  void fields(auto& each) { each(project, folders); }
};

// Puts new versions of the user's own files in a draft, for review. The Outcome's text is the draft's name, and its
// note the command that lands them.
struct OfferFiles {
  struct File {
    sys::Path path;
    sys::Path place;                // The nearest folder above it that exists.
    std::optional<sys::Stat> host;  // The version that `text` was made from.
    std::string text;
    mode_t mode = 0;

    void fields(auto& each) { each(path, place, host, text, mode); }
  };

  std::string name;
  sys::Path project;
  std::vector<File> files;

  void fields(auto& each) { each(name, project, files); }
};

// Compares a folder of a sandbox's root with its image's. It is answered with any number of PatchText, and an Outcome.
struct DiffFolder {
  sys::Path folder;
  sys::Paths image_layers;  // Both top first.
  sys::Paths root_layers;
  bool takes_any_size = false;

  void fields(auto& each) { each(folder, image_layers, root_layers, takes_any_size); }
};

using EngineMessage =
    std::variant<Failure, Outcome, ListDrafts, DraftList, ListRuns, RunList, ListCheckpoints, CheckpointList,
                 SaveCheckpoint, ShowDiff, PatchText, Remark, FileSummary, Offer, Chosen, ApplyDraft, RebaseDraft,
                 DraftLanded, UndoRun, RunUndone, ForkDraft, Discard, CollectCheckpoints, TendTrees, TreeSizes, KeepRun,
                 RunStarts, RunEnds, WatchRun, AnswerCalls, SeparateLinks, OfferFiles, TendLayer, DiffFolder>;

}  // namespace hutch::ipc
