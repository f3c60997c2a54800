#pragma once

#include <functional>

#include "changes/repository/workbench.h"
#include "changes/review/review.h"

namespace hutch::changes {

struct FilePatch {
  using Form = ipc::FileSummary::Form;
  // Of both versions together. Git needs several times as much memory, and a hundred bytes for each line.
  static constexpr int64_t most_bytes = int64_t{16} << 20;
  static constexpr size_t most_lines = 400'000;

  const Difference* of = nullptr;
  std::string text;  // In git's format.
  // A long text file that is wholly new or gone. Its lines follow `text`, and are not held in memory.
  const Entry* whole_file = nullptr;
  size_t added = 0;
  size_t removed = 0;
  Form form = Form::text;

  // All of it, in pieces.
  void write_to(const ContentStore& store, const std::function<void(std::string_view)>& take) const;
};

struct PatchOptions {
  // Binary files are included, and a file with terminal controls counts as binary, so that the patch never holds any.
  bool is_for_applying = false;
  bool takes_any_size = false;
};

// Passes on a patch for each difference, in order and a few at a time. For what git can't track, it is empty.
void make_patches(const Workbench& bench, const Differences& differences, PatchOptions options,
                  const std::function<void(const FilePatch&)>& take);

// A patch of one changed text file: its header, and then each hunk. Only the header if it is any other.
Strings split_hunks(const FilePatch& patch);
// What `text` becomes with some of its hunks.
std::string with_hunks(std::string_view text, const Strings& hunks);

}  // namespace hutch::changes
