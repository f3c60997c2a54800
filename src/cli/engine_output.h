#pragma once

#include <unistd.h>

#include "cli/arguments.h"
#include "ipc/engine.h"

namespace hutch::cli {

// Shows what the engine sends before its answer, and asks the person its questions.
class EngineOutput {
 public:
  // If `is_patch`, text goes out as it is, for `git apply`.
  explicit EngineOutput(bool is_patch = false) : is_patch_(is_patch) {}

  template <class Answer>
  Answer ask(const ipc::EngineMessage& request) {
    engine_.send(request);
    for (;;) {
      ipc::EngineMessage news = receive(request);
      hear(news);
      if (auto* answer = std::get_if<Answer>(&news)) return std::move(*answer);
    }
  }

  // "2 files changed, 3 insertions(+), 1 deletion(-)", of the summaries so far.
  [[nodiscard]] std::string total() const;

 private:
  [[nodiscard]] ipc::EngineMessage receive(const ipc::EngineMessage& request) const;
  void hear(const ipc::EngineMessage& news);
  void add_summary(const ipc::FileSummary& file);
  void print_summaries();

  ipc::Engine engine_;
  bool is_patch_;
  bool is_coloured_ = ::isatty(STDOUT_FILENO) != 0 && !sys::get_env("NO_COLOR");
  std::vector<Strings> rows_;
  size_t files_ = 0;
  size_t added_ = 0;
  size_t removed_ = 0;
};

// For `[NAME] [--] PATH...`.
std::pair<std::string, Strings> name_and_paths(const Arguments& arguments);

// Empty if the option was not given.
std::string value_of(const Arguments& arguments, const std::string& option);

}  // namespace hutch::cli
