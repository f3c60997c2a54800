#include "mounts/file_helper.h"

#include "sys/error.h"

namespace hutch::mounts {

FileHelper::FileHelper(sys::EventLoop& loop, const plan::Plan* const& plan, sys::Fd listener,
                       const ipc::SpawnChannel& spawner, const sys::Fd& mount_namespace, const sys::Fd& copies)
    : loop_(loop),
      plan_(plan),
      trap_(std::move(listener)),
      spawner_(spawner),
      mount_namespace_(mount_namespace),
      copies_(copies) {
  watch_ = loop_.on(trap_.fd(), [this] { hear_first_call(); });
}

void FileHelper::hear_first_call() try {
  trap_.has_ended() ? watch_.reset() : start();
} catch (const sys::Error& error) {
  if (error.code() != EAGAIN) throw;
  // The command has used up the caller's processes. This call meets the mounts, and the next one tries again.
  if (const auto call = trap_.receive()) trap_.proceed(*call);
}

void FileHelper::start() {
  ipc::HelperChannel theirs;
  std::tie(channel_, theirs) = ipc::HelperChannel::pair();
  std::vector handles{theirs.fd(), trap_.fd(), spawner_.fd(), mount_namespace_.get()};
  if (copies_) handles.push_back(copies_.get());
  process_ = ipc::Engine::after(Milliseconds(0));
  process_->send(ipc::AnswerCalls{plan_->view, plan_->project, plan_->git_common_directory, plan_->git_help,
                                  plan_->process.traps == sys::Traps::all},
                 handles);
  theirs.close();
  while (!hear_helper()) {
  }
  watch_ = loop_.on(channel_.fd(), [this] { hear_helper(); });
}

bool FileHelper::hear_helper() {
  auto news = channel_.receive();
  if (news && news->as<ipc::Ready>() != nullptr) return true;
  if (const auto* missed = news ? news->as<ipc::Missed>() : nullptr) {
    on_missed(*missed);
    return false;
  }
  // A call that it has taken would never be answered, so its end is the run's.
  const auto* failure = news ? news->as<ipc::Failure>() : nullptr;
  throw sys::Error("cannot answer the command's calls on files: " +
                   (failure != nullptr ? failure->message : "the helper was killed"));
}

void FileHelper::stop() {
  watch_.reset();
  process_.reset();
  while (auto news = channel_ && channel_.has_input() ? channel_.receive() : std::nullopt) {
    if (const auto* missed = news->as<ipc::Missed>()) on_missed(*missed);
  }
}

}  // namespace hutch::mounts
