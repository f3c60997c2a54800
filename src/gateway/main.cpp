#include <sys/prctl.h>

#include <csignal>

#include "gateway/gateway.h"
#include "http/standalone.h"

int main() {
#ifdef HUTCH_STANDALONE
  hutch::http::stand_alone();
#endif
  using namespace hutch;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
  const ipc::GatewayChannel supervisor{sys::Fd(3)};
  try {
    gateway::run_gateway(supervisor);
  } catch (const std::exception& error) {
    sys::tell(std::string("this helper is started by hutch run: ") + error.what());
    try {
      supervisor.send(ipc::Warning{error.what()});
    } catch (const std::exception&) {
      return 2;
    }
  }
  return 1;
}
