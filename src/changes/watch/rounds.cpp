#include "changes/watch/rounds.h"

#include "sys/files.h"

namespace hutch::changes {
namespace {

std::chrono::nanoseconds processor_time() {
  timespec used{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::nanoseconds(sys::nanoseconds(used));
}

}  // namespace

// The first is late enough for a short run to pay for none.
Rounds::Rounds(sys::EventLoop& loop, std::function<void()> round)
    : loop_(loop), round_(std::move(round)), timer_(loop.after(Milliseconds(20), [this] { run(); })) {}

void Rounds::watch(int directory) {
  constexpr size_t most_watched = 4000;
  if (!is_running_ && !std::exchange(is_due_, true)) timer_ = loop_.after(Milliseconds(1), [this] { run(); });
  has_all_ &= watched_.size() < most_watched;
  sys::Stat status{};
  if (!is_running_ || !has_all_ || ::fstat(directory, &status) != 0) return;
  sys::Fd& folder = watched_[{status.st_dev, status.st_ino}];
  if (folder) return;
  folder = sys::try_open(directory, ".", O_RDONLY | O_DIRECTORY);
  ::fcntl(folder.get(), F_SETSIG, SIGRTMIN);
  has_all_ = ::fcntl(folder.get(), F_NOTIFY, DN_MODIFY | DN_CREATE | DN_DELETE | DN_RENAME | DN_ATTRIB) == 0;
}

void Rounds::stop() {
  is_due_ = true;
  news_.reset();
  timer_.reset();
  watched_.clear();
}

void Rounds::run() {
  if (!signals_) signals_ = sys::catch_signals({SIGRTMIN, SIGIO});  // SIGIO comes when no signal can be queued.
  stop();
  while (sys::wait_readable(signals_.get(), Milliseconds(0))) sys::next_signal(signals_.get());
  const auto used_before = processor_time();
  has_all_ = is_running_ = true;
  round_();
  is_running_ = is_due_ = false;
  // However busy the folders are, rounds take a small share of a processor.
  const auto rest = [](int least, auto wanted) {
    return std::max(Milliseconds(least), std::chrono::ceil<Milliseconds>(wanted));
  };
  // Time spent waiting for a processor is no cost, or a busy machine would also put off the next round.
  const auto cost = processor_time() - used_before;
  timer_ = loop_.after(rest(has_all_ ? 2000 : 250, cost * 100), [this] { run(); });
  const auto pause = std::min(rest(10, cost * 10), Milliseconds(250));
  news_ = loop_.on(signals_.get(), [this, pause] {
    news_.reset();
    is_due_ = true;
    timer_ = loop_.after(pause, [this] { run(); });
  });
}

}  // namespace hutch::changes
