#include "bwrap/inner.h"
#include "bwrap/monitor.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::bwrap {
namespace {

void complain(const Invocation& invocation, int level, const std::string& message) {
  const std::string line =
      sys::format("{}bwrap: {}\n", invocation.level_prefix ? sys::format("<{}>", level) : "", sys::printable(message));
  sys::attempt(::write, STDERR_FILENO, line.data(), line.size());
}

int run(const std::string& program, Strings words, Invocation& invocation) {
  if (::getuid() != ::geteuid()) throw sys::Error("setuid use is not supported");
  translate(std::move(words), invocation);
  for (const auto& warning : invocation.warnings) complain(invocation, 4, warning);
  switch (invocation.action) {
    case Invocation::Action::run:
      if (sys::own_executable() == plan::inner_bwrap) run_without_namespaces(invocation.plan);
      return launch_and_wait(invocation);
    case Invocation::Action::version:
      sys::write_all(STDOUT_FILENO, "bubblewrap 0.13.1\n");  // The release whose interface this is; callers parse it.
      return 0;
    case Invocation::Action::help:
      sys::write_all(STDOUT_FILENO, usage(program));
      return 0;
    default:
      sys::write_all(STDERR_FILENO, usage(program));
      return 1;
  }
}

}  // namespace
}  // namespace hutch::bwrap

int main(int argc, char** argv) {
  using namespace hutch;
  ::signal(SIGCHLD, SIG_DFL);
  bwrap::Invocation invocation;
  try {
    if (argc > 0) ::_exit(bwrap::run(argv[0], Strings(argv + 1, argv + argc), invocation));
  } catch (const sys::Error& error) {
    bwrap::complain(invocation, 3, bwrap::in_bubblewraps_words(error, invocation.plan));
  } catch (const std::exception& error) {
    bwrap::complain(invocation, 3, error.what());
  }
  return 1;
}
