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
    // After joining the sandbox, which resets it. An old kernel can keep this process in `receive` for good.
    sys::must("arm the parent-death signal", ::prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    confine_mounter();
    const sys::Watch lifeline = loop.on(supervisor.fd(), [] { ::_exit(0); });
    sys::Watch listening = loop.on(trap.fd(), [&] {
      if (const auto call = trap.receive()) {
        if (missed) missed->note(*call, trap);
        calls.handle(*call);
      } else if (trap.has_ended()) {
        listening.reset();
      }
    });
    while (calls.is_busy()) loop.run_once();
    if (!supervisor.send(ipc::Ready{})) return;
    for (;;) loop.run_once();
  } catch (const sys::Error& error) {
    supervisor.send(ipc::Failure::of(error));
  }
}

}  // namespace hutch::mounts
