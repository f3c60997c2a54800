#include "supervisor/grants/learning.h"

#include <unistd.h>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/format.h"

namespace hutch::supervisor {
namespace {

constexpr size_t most_learned_paths = 5000;

}  // namespace

void Learning::note(const ipc::Missed& missed) {
  // Most of what programs look for is nowhere.
  if (::access(missed.path.c_str(), F_OK) != 0) return;
  is_full_ |= paths_.size() == most_learned_paths;
  if (!is_full_) paths_[sys::Path(missed.path)] |= missed.writes;
}

std::string Learning::finish(const plan::Plan& plan, const plan::Report& report, const Strings& command,
                             const config::Caller& caller) const try {
  const sys::HostFiles files;
  sys::write_all(file_.get(),
                 planner::learn_profile(paths_, plan, report, command, planner::Facts::of_host(files, caller)));
  const std::string file = caller.pasted(plan.learn_file);
  return sys::format("wrote what the command lacked{}; read it, then add: -p {}",
                     is_full_ ? sys::format(", as far as the first {} paths", most_learned_paths) : "", file);
} catch (const sys::Error& error) {
  return sys::format("the learned profile is incomplete: {}", error.what());
}

}  // namespace hutch::supervisor
