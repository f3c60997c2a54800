#include <fcntl.h>

#include <csignal>

#include "changes/service/service.h"
#include "reader/serve.h"

int main(int argc, char** argv) {
  constexpr int channel = 3;
  ::fcntl(channel, F_SETFD, FD_CLOEXEC);  // Git has no part in it.
  ::signal(SIGXFSZ, SIG_IGN);
  if (argc == 2 && argv[1] == hutch::ipc::reader_argument) {
    hutch::reader::serve(hutch::ipc::ReaderChannel(hutch::sys::Fd(channel)));
  } else {
    hutch::changes::serve(hutch::ipc::EngineChannel(hutch::sys::Fd(channel)));
  }
  return 0;
}
