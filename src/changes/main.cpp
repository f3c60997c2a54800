#include <fcntl.h>

#include <csignal>

#include "changes/service/service.h"

int main() {
  constexpr int channel = 3;
  ::fcntl(channel, F_SETFD, FD_CLOEXEC);  // Git has no part in it.
  ::signal(SIGXFSZ, SIG_IGN);
  hutch::changes::serve(hutch::ipc::EngineChannel(hutch::sys::Fd(channel)));
  return 0;
}
