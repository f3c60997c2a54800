#include <sys/prctl.h>

#include <csignal>

#include "gateway/editor/acp.h"
#include "gateway/gateway.h"
#include "gateway/mcp/sign_in.h"
#include "gateway/mcp/stdio.h"
#include "http/standalone.h"

int main(int argc, char** argv) {
#ifdef HUTCH_STANDALONE
  hutch::http::stand_alone();
#endif
  using namespace hutch;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
  const std::string_view job = argc > 1 ? argv[1] : "";
  ipc::GatewayChannel supervisor{sys::Fd(3)};
  try {
    if (job == "mcp-filter") ::_exit(gateway::filter_stdio_server(supervisor));
    if (job == "acp-filter") ::_exit(gateway::filter_acp(supervisor));
    if (job == "mcp-login") return gateway::sign_in_to_server(supervisor);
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
