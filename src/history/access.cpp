#include "history/access.h"

#include <sched.h>

#include "images/id_maps.h"
#include "sys/files.h"

namespace hutch::history {

int with_full_access(const OtherUsers& others, const std::function<int()>& body) {
  sys::set_descriptor_limit();
  if (others) return images::run_fully_mapped(*others, body);
  const uid_t uid = ::geteuid();
  const gid_t gid = ::getegid();
  if (uid != 0) {
    sys::must("enter a user namespace", ::unshare, CLONE_NEWUSER);
    sys::map_identity(sys::open_file("/proc/self", O_PATH).get(), uid, gid, uid, gid);
  }
  return body();
}

Job::Job(const plan::Plan& plan, const Work& work) {
  ipc::Channel theirs;
  std::tie(channel_, theirs) = ipc::Channel::pair();
  const auto reporting = [&](const std::function<int()>& part) {
    try {
      return part();
    } catch (const sys::Error& error) {
      theirs.send(ipc::Failure::of(error));
      return 1;
    }
  };
  process_ = sys::fork_child([&] {
    sys::close_others({theirs.fd()});
    ::setsid();
    for (const int stream : {0, 1, 2}) sys::point_at_null(stream);
    const auto do_work = [&] { return theirs.send(ipc::Changed{work(theirs)}) ? 0 : 1; };
    return reporting([&] {
      return with_full_access(plan.engine ? OtherUsers(plan.engine->ids) : std::nullopt,
                              [&] { return reporting(do_work); });
    });
  });
}

Strings Job::answer() const {
  auto news = channel_.receive();
  if (auto* done = news ? news->as<ipc::Changed>() : nullptr) return std::move(done->notes);
  const auto* failure = news ? news->as<ipc::Failure>() : nullptr;
  throw failure != nullptr ? failure->error() : sys::Error("its process was killed");
}

void Job::finish() {
  channel_.close();
  if (process_) process_.wait();
}

}  // namespace hutch::history
