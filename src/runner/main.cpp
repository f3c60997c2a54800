#include <malloc.h>

#include <csignal>

#include "http/standalone.h"
#include "ipc/wire.h"
#include "plan/report.h"
#include "runner/fleet/manage.h"
#include "runner/fleet/submit.h"
#include "runner/keeper/keep.h"
#include "runner/serve.h"
#include "sys/files.h"

namespace hutch::runner {
namespace {

template <class Options>
Options read_options() {
  const std::string bytes = sys::read_all(sys::Fd(3).get(), 16 * sys::mebibyte, "the options");
  ipc::WireReader reader(bytes);
  uint8_t version = 0;
  reader(version);
  if (version != ipc::wire_version)
    throw sys::Error("hutch and hutch-runner are of different versions; install both again");
  Options options;
  reader(options);
  return options;
}

}  // namespace
}  // namespace hutch::runner

int main(int argc, char** argv) try {
#ifdef HUTCH_STANDALONE
  hutch::http::stand_alone();
#endif
  using namespace hutch;
  std::signal(SIGPIPE, SIG_IGN);
  // Left to itself, glibc learns to keep freed blocks of up to 32 MiB, for each thread that has had one.
  ::mallopt(M_MMAP_THRESHOLD, 2 * sys::mebibyte);
  ::mallopt(M_TRIM_THRESHOLD, 4 * sys::mebibyte);
  const std::string_view verb = argc == 2 ? argv[1] : "";
  if (verb == "submit") return runner::submit(runner::read_options<ipc::SubmitOptions>());
  if (verb == "jobs") return runner::manage_jobs(runner::read_options<ipc::JobsOptions>());
  if (verb == "keep") {
    runner::keep_descriptors(sys::Fd(3));
  } else if (verb == "serve") {
    runner::serve(runner::read_options<ipc::ServeOptions>());
  } else {
    throw sys::Error("this helper is started by `hutch serve`, `submit` and `jobs`");
  }
  return 0;
} catch (const std::exception& error) {
  hutch::sys::tell(error.what());
  return hutch::plan::status_refused;
}
