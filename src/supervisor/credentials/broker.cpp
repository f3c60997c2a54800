#include "supervisor/credentials/broker.h"

#include <sys/prctl.h>

#include <list>
#include <map>

#include "supervisor/credentials/errands.h"
#include "sys/error.h"

namespace hutch::supervisor {
namespace {

int answer_errand(const ErrandRunner& runner) {
  try {
    sys::Fd result;
    const ipc::Done done = runner.run(result);
    runner.asker.send(done, result ? std::vector{result.get()} : std::vector<int>{});
  } catch (const sys::Error& error) {
    runner.asker.send(ipc::Failure::of(error));
  }
  return 0;
}

// A slow errand gets a process of its own, and holds up only the request that needs it.
void answer_apart(const ErrandRunner& runner, std::list<sys::Child>& running) try {
  constexpr size_t most_commands = 64;
  running.remove_if([](sys::Child& child) { return child.wait_for(Milliseconds(0)).has_value(); });
  if (running.size() == most_commands)
    throw sys::Error(sys::format("over {} commands are running outside for it; try again", most_commands));
  running.push_back(sys::fork_child([&] {
    sys::close_others({runner.asker.fd(), runner.spawner.fd(), runner.stream});
    return answer_errand(runner);
  }));
} catch (const sys::Error& error) {
  runner.asker.send(ipc::Failure::of(error));
}

}  // namespace

int serve_errands(const plan::NetworkPlan& network, const ipc::BrokerChannel& gateway,
                  const ipc::SpawnChannel& spawner) {
  sys::close_others({gateway.fd(), spawner.fd()});
  for (const int stream : {0, 1, 2}) sys::point_at_null(stream);
  ::setsid();
  ::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);

  std::map<std::pair<ipc::Errand::Kind, uint32_t>, std::list<sys::Child>> running;
  while (auto request = gateway.receive()) {
    const auto* errand = request->as<ipc::Errand>();
    if (errand == nullptr || request->descriptors.empty()) return 1;
    const ipc::AnswerChannel asker(std::move(request->descriptors[0]));
    const ErrandRunner runner{network, *errand, asker, spawner, request->descriptors.back().get()};
    // So there are only as many of these lists as the plan has relays and remotes.
    if (!runner.is_in_plan()) {
      asker.send(ipc::Failure{.message = "the plan has no such errand"});
    } else if (runner.may_be_slow()) {
      answer_apart(runner, running[{errand->kind, errand->index}]);
    } else {
      answer_errand(runner);
    }
  }
  // Each sees that the gateway is gone, and ends its command.
  for (auto& [kind, children] : running) {
    for (auto& child : children) child.wait_for(Milliseconds(500));
  }
  return 0;
}

}  // namespace hutch::supervisor
