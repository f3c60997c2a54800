#include "mounts/helper/serve.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#include "mounts/helper/file_calls.h"
#include "mounts/helper/missed_calls.h"
#include "sys/error.h"

namespace hutch::mounts {

void answer_calls(const ipc::AnswerCalls& request, std::vector<sys::Fd> descriptors) {
  descriptors.resize(5);
  const ipc::HelperChannel supervisor(std::move(descriptors[0]));
  try {
    const sys::CallTrap trap(std::move(descriptors[1]));
    const ipc::SpawnChannel spawner(std::move(descriptors[2]));
    sys::EventLoop loop;
    std::optional<MissedCalls> missed;
    if (request.learns) missed.emplace(request, supervisor);
    FileCalls calls(loop, request, trap, spawner, std::move(descriptors[3]), std::move(descriptors[4]));
    // After joining the sandbox, which resets it. In `receive`, this process doesn't hear its lifeline.
    sys::must("arm the parent-death signal", ::prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    confine_mounter();
    const sys::Watch lifeline = loop.on(supervisor.fd(), [] { ::_exit(0); });
    std::optional<sys::Watch> listening;
    const auto answer_next = [&] {
      auto call = trap.receive();
      if (!call) {
        if (trap.has_ended()) listening.reset();
      } else if (!missed && !calls.may_need(call->kind)) {
        trap.proceed(*call);
      } else {
        call->read_paths();
        if (missed) missed->note(*call, trap);
        calls.handle(*call);
      }
    };
    listening = loop.on(trap.fd(), answer_next);
    while (calls.is_busy()) loop.run_once();
    if (!supervisor.send(ipc::Ready{})) return;
    // The command waits for each answer, and a poll before each call would add a quarter to that.
    for (;;) listening&& calls.waits_only_for_calls() ? answer_next() : loop.run_once();
  } catch (const sys::Error& error) {
    supervisor.send(ipc::Failure::of(error));
  }
}

}  // namespace hutch::mounts
