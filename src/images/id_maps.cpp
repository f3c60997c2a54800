#include "images/id_maps.h"

#include <sys/prctl.h>

#include <csignal>

#include "sys/error.h"
#include "sys/files.h"

namespace hutch::images {

void map_subordinate_ids(const plan::SubordinateIds& ids, pid_t process) {
  sys::Pipe errors = sys::make_pipe();
  const auto start = [&](const plan::SubordinateIds::Range& range, unsigned own) {
    return sys::spawn({.arguments = {range.mapper, std::to_string(process), "0", std::to_string(own), "1", "1",
                                     std::to_string(range.first), std::to_string(range.count)},
                       .descriptors = {-1, -1, errors.write.get()},
                       .directory = "/"});
  };
  std::array mappers{start(ids.users, ::geteuid()), start(ids.groups, ::getegid())};
  errors.write.reset();
  if ((mappers[0].wait() | mappers[1].wait()) == 0) return;
  throw sys::Error(sys::format(
      "cannot map the subordinate ids ({}); newuidmap must be setuid, and hutch must not run under no_new_privs",
      sys::join(sys::split(sys::read_all(errors.read.get(), sys::mebibyte, "the error"), '\n'), "; ")));
}

int run_fully_mapped(const plan::SubordinateIds& ids, const std::function<int()>& body) {
  sys::Pipe go_ahead = sys::make_pipe();
  const auto run = [&] {
    go_ahead.write.reset();
    if (sys::read_all(go_ahead.read.get(), 1, "the go-ahead").empty()) return 1;
    sys::must("arm the parent-death signal", ::prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    return body();
  };
  sys::Child child = sys::fork_child(run, CLONE_NEWUSER);
  map_subordinate_ids(ids, child.pid());
  sys::write_all(go_ahead.write.get(), "!");
  go_ahead.write.reset();
  return sys::shell_status(child.wait());
}

void with_all_ids(const std::optional<plan::SubordinateIds>& ids, const std::string& action,
                  const std::function<void()>& work) {
  const auto body = [&] {
    work();
    return 0;
  };
  if ((ids ? run_fully_mapped(*ids, body) : body()) != 0) throw sys::Error("cannot " + action);
}

}  // namespace hutch::images
