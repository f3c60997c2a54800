#pragma once

#include <map>

#include "git/config.h"
#include "planner/facts.h"

namespace hutch::planner {

// What the readers say while one plan is made. Every launch asks the same about git's configs, so those answers are
// kept for the next, which then starts no reader.
class Readings {
 public:
  explicit Readings(const Facts& facts)
      : readers(facts.start_readers()), files_(facts.files), executable_(facts.executable) {}

  template <class Question>
  typename Question::Answer recall(Question question) {
    return ipc::answer_in<typename Question::Answer>(recall_message(std::move(question)));
  }

  // Nothing if that file has all the answers.
  [[nodiscard]] std::optional<plan::Memo> memo() const;

  const ipc::Readers readers;
  sys::Path memo_file;
  git::ParsedConfigs git_configs;

 private:
  using Encoded = std::map<std::string, std::string>;  // Answers by their questions.
  static constexpr size_t most_kept = 4 * sys::mebibyte;

  ipc::ReaderMessage recall_message(const ipc::ReaderMessage& question);
  [[nodiscard]] Encoded load() const;
  [[nodiscard]] std::string release() const;

  const sys::FileTree& files_;
  const sys::Path& executable_;
  std::optional<Encoded> kept_;
  Encoded used_;
  bool has_news_ = false;
};

}  // namespace hutch::planner
