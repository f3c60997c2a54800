#pragma once

#include <functional>

#include "ipc/channel.h"
#include "ipc/reader_messages.h"
#include "sys/glob.h"
#include "sys/process.h"

namespace hutch::ipc {

using ReaderChannel = ChannelOf<ReaderMessage>;

// Makes the engine a reader.
constexpr std::string_view reader_argument = "--read";

// A process that parses what a command could have written. It has no file, no network and none of the caller's memory.
// It ends with the thread that started it.
class Reader {
 public:
  explicit Reader(const sys::Path& hutch_executable);
  // Another, for a fraction of the cost. This one must never have been asked anything.
  [[nodiscard]] Reader branch() const;

  void hand_over(const HandOver& what, int file) const { channel_.send(what, {file}); }
  // Throws a Failure, and if the reader has died or takes longer than `limit`.
  [[nodiscard]] ReaderMessage exchange(const ReaderMessage& question, std::optional<Milliseconds> limit = {}) const;

 private:
  explicit Reader(ReaderChannel channel) : channel_(std::move(channel)) {}

  ReaderChannel channel_;
  sys::Child process_;
};

template <class Answer>
Answer answer_in(ReaderMessage message) {
  auto* answer = std::get_if<Answer>(&message);
  if (answer == nullptr) throw sys::Error("a reader gave an answer that does not belong here");
  return std::move(*answer);
}

// Gets questions answered.
struct Readers {
  // No process starts before the first question. Each text has a reader to itself, so that one which takes over its
  // reader learns no other's secrets.
  static Readers confined(const sys::Path& hutch_executable = {});

  template <class Question>
  [[nodiscard]] typename Question::Answer ask(Question question) const {
    return answer_in<typename Question::Answer>(exchange(std::move(question)));
  }

  // For `**` in a work tree: `.git`, and what its ignore files name.
  [[nodiscard]] sys::Prune ignored_directories(const sys::Path& work_tree) const;

  std::function<ReaderMessage(const ReaderMessage&)> exchange;
};

}  // namespace hutch::ipc
