#pragma once

#include "changes/tree/store.h"
#include "sys/format.h"
#include "sys/process.h"
#include "sys/text.h"

namespace hutch::changes {

// Where git does the engine's comparing and merging. Git meets no repository, config or attributes there.
class Workbench {
 public:
  // In `place`, or if that is empty in memory that only this process and its children see, where nothing can be left
  // behind. Before this process confines itself, which forbids mounts.
  static void set_up(const std::string& place);
  static inline std::string folder;

  // `git` is the program, or empty if there is none.
  Workbench(ContentStore& contents, std::string git) : store(contents), git_(std::move(git)) {}

  // Starts a folder afresh.
  static void clear(const std::string& name);
  static void put(const std::string& name, std::string_view text);
  // A link becomes a file that holds its target.
  void put(const std::string& name, const Entry& entry) const;
  static std::string path_of(const std::string& name) { return sys::format("{}/{}", folder, name); }

  struct Call {
    Strings arguments;
    std::string repository = {};  // A folder of the workbench.
    std::string input = {};
    Strings environment = {};
    int input_file = -1;  // In place of `input`.
    int output_file = -1;
  };
  struct Result {
    int status = 0;
    std::string output;
  };
  [[nodiscard]] Result git(const Call& call) const;

  ContentStore& store;
  Milliseconds patience = std::chrono::minutes(1);  // With git at work on a command's objects.

 private:
  std::string git_;
};

struct Merged {
  enum class Outcome : uint8_t { clean, has_markers, impossible };

  Outcome outcome = Outcome::impossible;
  Entry entry;
  std::string reason;  // Why there is none.
};

// Three-way, for a path that both sides have changed.
Merged merge(const Workbench& bench, const Entry& base, const Entry& host, const Entry& drafted);

}  // namespace hutch::changes
