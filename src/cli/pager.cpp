#include "cli/pager.h"

#include <csignal>

#include "config/caller.h"
#include "plan/state_paths.h"
#include "sys/error.h"
#include "sys/fd.h"

namespace hutch::cli {

Pager::Pager(bool is_wanted) {
  if (!is_wanted || ::isatty(STDOUT_FILENO) == 0 || ::isatty(STDIN_FILENO) == 0 ||
      sys::get_env("TERM").value_or("dumb") == "dumb")
    return;
  const auto named = sys::get_env("HUTCH_PAGER") ? sys::get_env("HUTCH_PAGER") : sys::get_env("PAGER");
  const sys::Path state = config::Caller::current().state_directory;
  const Strings command =
      named ? Strings{"/bin/sh", "-c", *named} : Strings{plan::find_trusted_program(state, "less").value_or("")};
  if (command[0].empty()) return;
  Strings environment = plan::trusted_environment(state);
  // Keep colours, and quit at once if it all fits on the screen.
  if (!sys::get_env("LESS")) environment.emplace_back("LESS=FRX");
  sys::Pipe pipe = sys::make_pipe();
  process_ = sys::fork_child([&] {
    sys::must("start the pager", ::dup2, pipe.read.get(), STDIN_FILENO);
    Strings words = command;
    if (!named) words.emplace_back("-R");
    return sys::must("start the pager", ::execve, words[0].c_str(), sys::c_strings(words).data(),
                     sys::c_strings(environment).data());
  });
  sys::must("start the pager", ::dup2, pipe.write.get(), STDOUT_FILENO);
  // Those keys are the pager's now, and its end shows as a failed write.
  for (const int number : {SIGINT, SIGQUIT, SIGPIPE}) ::signal(number, SIG_IGN);
}

Pager::~Pager() {
  if (!process_) return;
  ::close(STDOUT_FILENO);
  try {
    process_.wait();
  } catch (const sys::Error& error) {
    sys::tell(error.what());
  }
}

}  // namespace hutch::cli
