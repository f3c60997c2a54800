#pragma once

#include <optional>

#include "sys/path.h"
#include "sys/text.h"

// The layout of the state directory. Users' data lives at these names, so they never change.
namespace hutch::plan {

// A reversible spelling of any text as a relative path that shares no prefix with another's.
std::string encode_as_path(std::string_view text);
std::string decode_from_path(std::string_view path);

// Holds `state/BASE/PATH`, `images/store/ENGINE`, `checkpoints`, `deep-matches`, `secret-files`, `listings`,
// `readings`, and `held`: a link named after each draft of held changes, whose text is that draft's root.
sys::Path project_state_directory(const sys::Path& state_directory, const sys::Path& project);

// Holds what is kept at each `--state` or `--import` path, under its encoded name. Beside those are
// `@imports`, with the record of each import, and the list `@placeholders`.
// `kept` is the project's state directory, or the one that a sandbox has to itself.
sys::Path base_state_directory(const sys::Path& kept, const std::string& base);

// Holds what a project's checkpoints and drafts share, as docs/developer/undo.md describes it.
sys::Path checkpoints_directory(const sys::Path& state_directory, const sys::Path& project);
// Has the name and the time of the latest run that could change the project or a draft of it.
sys::Path last_run_mark(const sys::Path& state_directory, const sys::Path& project);
// Holds a folder for each of a run's watches, with the originals of what it has caught, and its notes after a crash.
sys::Path watch_directory(const sys::Path& state_directory, const sys::Path& project, const std::string& run);

sys::Path held_list(const sys::Path& state_directory, const sys::Path& project);

// Holds a directory for each draft, as docs/developer/drafts.md describes it.
sys::Path drafts_directory(const sys::Path& state_directory);

// Holds an empty directory for each path that a run could write, under its encoded name.
sys::Path writable_records(const sys::Path& state_directory);

// True if one of those holds `path`, which is free of links.
bool was_writable(const sys::Path& state_directory, sys::Path path);

// Where an absolute path leads, unless a run could write that or the path itself.
std::optional<std::string> trusted_real_path(const sys::Path& state_directory, const std::string& path);
// The first program of that name on PATH that no run could have put there.
std::optional<std::string> find_trusted_program(const sys::Path& state_directory, const std::string& name);
// Our own, for a program that runs others by their names: its PATH has no folder that a run could write.
Strings trusted_environment(const sys::Path& state_directory);

// The texts that `encode_as_path` made the entries of `directory` from.
Strings encoded_names_in(const sys::Path& directory);

// The store of images, as stored_image.h describes it.
sys::Path images_directory(const sys::Path& state_directory);

// Holds a directory for each image in which the project has had --root.
sys::Path root_changes_directory(const sys::Path& kept);

// What `hutch login` keeps.
sys::Path login_directory(const sys::Path& state_directory, const std::string& name);

// Lists the remotes of a repository that the user stands by, one on each line as "fetch URL" or "push URL". Of the
// latter, "usual URL" is the one that the user pushes to, and "named URL" one that `hutch confirm` has added. Under the
// name `pushed` in a git directory, it says what sandboxes have pushed.
sys::Path remotes_record(const sys::Path& state_directory, const sys::Path& git_directory);

}  // namespace hutch::plan
