#include "ipc/readers.h"

#include <memory>
#include <set>

#include "plan/installation.h"

namespace hutch::ipc {
namespace {

class ReaderPool {
 public:
  explicit ReaderPool(sys::Path hutch_executable) : executable_(std::move(hutch_executable)) {}

  ReaderMessage exchange(const ReaderMessage& question) {
    if (!first_) first_.emplace(executable_.empty() ? sys::Path(sys::own_executable()) : executable_);
    if (const auto* needs = std::get_if<FindNeeds>(&question)) {
      const Reader reader = first_->branch();
      give(reader, needs->file, O_NOFOLLOW);
      return reader.exchange(question);
    }
    const auto* ignored = std::get_if<IsIgnored>(&question);
    const auto* tracked = std::get_if<FindTracked>(&question);
    if (ignored == nullptr && tracked == nullptr) return first_->branch().exchange(question);
    // These files hold no secrets, and are asked about many times.
    if (!for_git_) for_git_ = first_->branch();
    ignored != nullptr ? hand_over_rules(*for_git_, *ignored) : hand_over_index(*for_git_, tracked->index);
    return for_git_->exchange(question);
  }

 private:
  static void give(const Reader& reader, const sys::Path& path, int flags) {
    const sys::Fd file = sys::try_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | flags);
    if (!file) sys::refuse_to_guess(path);
    const sys::Stat status = file ? sys::stat_of(file.get()) : sys::Stat{};
    if (S_ISREG(status.st_mode)) reader.hand_over({path, sys::nanoseconds(status.st_ctim)}, file.get());
  }

  // False if it has been seen to before.
  bool hand_over(const Reader& reader, const sys::Path& path, int flags) {
    const bool is_new = handed_.insert(path).second;
    if (is_new) give(reader, path, flags);
    return is_new;
  }

  // Git follows no link to these.
  void hand_over_rules(const Reader& reader, const IsIgnored& question) {
    if (!question.excludes.empty()) hand_over(reader, question.excludes, O_NOFOLLOW);
    for (sys::Path above = question.path; above != question.work_tree && above.is_within(question.work_tree);) {
      above = above.parent();
      hand_over(reader, above / ".gitignore", O_NOFOLLOW);
    }
  }

  void hand_over_index(const Reader& reader, const sys::Path& index) {
    if (!hand_over(reader, index, 0)) return;
    for (const auto& entry : sys::try_list_directory(index.parent())) {
      if (entry.name.starts_with("sharedindex.")) hand_over(reader, index.parent() / entry.name, 0);
    }
  }

  sys::Path executable_;
  std::optional<Reader> first_;
  std::optional<Reader> for_git_;
  std::set<sys::Path> handed_;
};

}  // namespace

Reader::Reader(const sys::Path& hutch_executable) {
  ReaderChannel theirs;
  std::tie(channel_, theirs) = ReaderChannel::pair();
  process_ = sys::spawn(
      {.arguments = {plan::helper_directory(hutch_executable) / "hutch-engine", std::string(reader_argument)},
       .descriptors = {-1, -1, -1, theirs.fd()},
       .directory = "/"});
}

Reader Reader::branch() const {
  auto [ours, theirs] = ReaderChannel::pair();
  channel_.send(Branch{}, {theirs.fd()});
  return Reader(std::move(ours));
}

ReaderMessage Reader::exchange(const ReaderMessage& question, std::optional<Milliseconds> limit) const {
  channel_.send(question);
  if (limit && !sys::wait_readable(channel_.fd(), *limit)) throw sys::Error("a reader did not answer", ETIMEDOUT);
  auto news = channel_.receive();
  if (!news) throw sys::Error("cannot read what a command could have written: its reader was killed", ECHILD);
  if (const auto* failure = news->as<Failure>()) throw failure->error();
  return std::move(news->message);
}

Readers Readers::confined(const sys::Path& hutch_executable) {
  return {[pool = std::make_shared<ReaderPool>(hutch_executable)](const ReaderMessage& question) {
    return pool->exchange(question);
  }};
}

sys::Prune Readers::ignored_directories(const sys::Path& work_tree) const {
  return [readers = *this, work_tree](const sys::Path& directory) {
    return directory.name() == ".git" ||
           (directory.is_within(work_tree) && readers.ask(IsIgnored{work_tree, {}, directory, true}).is_so);
  };
}

}  // namespace hutch::ipc
