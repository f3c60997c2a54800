#include <sys/prctl.h>

#include <csignal>

#include "gateway/gateway.h"

int main() {
  using namespace hutch;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
  std::signal(SIGPIPE, SIG_IGN);
  const protocol::Channel supervisor{sys::Fd(3)};
  try {
    gateway::run_gateway(supervisor);
  } catch (const std::exception& error) {
    sys::tell(std::string("this helper is started by hutch run: ") + error.what());
    try {
      supervisor.send(protocol::Warning{error.what()});
    } catch (const std::exception&) {
      return 2;
    }
  }
  return 1;
}
