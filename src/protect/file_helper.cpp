#include "protect/file_helper.h"

#include <sys/prctl.h>

#include "protect/file_calls.h"
#include "protect/missed_calls.h"
#include "sys/error.h"

namespace hutch::protect {

FileHelper::FileHelper(sys::EventLoop& loop, const plan::Plan& plan, sys::Fd listener, const ipc::Channel& spawner,
                       const sys::Fd& mount_namespace, const sys::Fd& copies)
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
  ipc::Channel theirs;
  std::tie(channel_, theirs) = ipc::Channel::pair();
  process_ = sys::fork_child([&] { return serve(theirs); });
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
  process_ = {};
  while (auto news = channel_ && channel_.has_input() ? channel_.receive() : std::nullopt) {
    if (const auto* missed = news->as<ipc::Missed>()) on_missed(*missed);
  }
}

int FileHelper::serve(const ipc::Channel& supervisor) const try {
  sys::close_others({supervisor.fd(), trap_.fd(), spawner_.fd(), mount_namespace_.get(), copies_.get()});
  sys::must("leave the caller's session", ::setsid);
  sys::EventLoop loop;
  std::optional<MissedCalls> missed;
  if (plan_.process.traps == sys::Traps::all) missed.emplace(plan_, supervisor);
  FileCalls calls(loop, plan_, trap_, spawner_, sys::Fd(mount_namespace_.get()), sys::Fd(copies_.get()));
  // After joining the sandbox, which resets it. An old kernel can keep this process in `receive` for good.
  sys::must("arm the parent-death signal", ::prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
  sys::Watch listening = loop.on(trap_.fd(), [&] {
    if (const auto call = trap_.receive()) {
      if (missed) missed->note(*call);
      calls.handle(*call);
    } else if (trap_.has_ended()) {
      listening.reset();
    }
  });
  while (calls.is_busy()) loop.run_once();
  if (!supervisor.send(ipc::Ready{})) return 0;
  for (;;) loop.run_once();
} catch (const sys::Error& error) {
  supervisor.send(ipc::Failure::of(error));
  return 1;
}

}  // namespace hutch::protect
