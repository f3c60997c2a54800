#include "history/workbench.h"

#include <sched.h>
#include <sys/mount.h>

#include <csignal>

#include "history/copy.h"
#include "sys/error.h"
#include "sys/mounts.h"
#include "sys/path.h"
#include "sys/process.h"

namespace hutch::history {
namespace {

// Any directory that git doesn't need would do.
constexpr const char* mount_point = "/sys";

}  // namespace

std::optional<std::string> find_program_outside(const std::string& name, const std::string& project) {
  Strings search = sys::split(sys::get_env("PATH").value_or("/usr/bin"), ':');
  std::erase_if(search, [&](const auto& entry) { return sys::is_within(sys::real_path(entry).value_or(""), project); });
  return sys::find_program(name, sys::join(search, ":"));
}

void Workbench::clear(const Strings& folders) {
  if (!mount_) {
    git_ = find_program_outside("git", project_).value_or("");
    if (git_.empty()) throw sys::Error("comparing and merging files needs git; install it");
    sys::must("make a mount namespace", ::unshare, CLONE_NEWNS);
    sys::restrict_mount(sys::open_file("/", O_PATH).get(), 0, true, "/", MS_SLAVE);
    mount_ = sys::new_mount("tmpfs", {}, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
    sys::attach_mount(mount_.get(), sys::open_file(mount_point, O_PATH).get(), mount_point);
  }
  for (const auto& entry : sys::list_directory(".", mount_.get())) sys::remove_tree(entry.name, mount_.get());
  for (const auto& folder : folders) sys::must("prepare for git", ::mkdirat, mount_.get(), folder.c_str(), 0700);
}

void Workbench::put(const std::string& name, std::string_view text) const {
  sys::write_all(sys::open_file(name, O_WRONLY | O_CREAT | O_TRUNC, 0600, mount_.get()).get(), text);
}

void Workbench::put(const std::string& name, const Version& version) const {
  // What a live draft has just removed is empty.
  const sys::Fd file = version.file.empty() ? sys::Fd() : sys::try_open_exact(version.file, O_RDONLY | O_NONBLOCK);
  if (!file && !version.file.empty() && errno != ENOENT) sys::fail("read " + version.file);
  file ? copy_file(file.get(), mount_.get(), name, "read " + version.file, {}) : put(name, version.target);
}

Workbench::Result Workbench::git(const Strings& arguments, const std::string& repository) const {
  // It could wait for good on a FIFO among a draft's objects.
  const Milliseconds patience = repository.empty() ? Milliseconds(std::chrono::hours(1)) : std::chrono::seconds(20);
  const sys::Fd output = sys::open_file("output", O_RDWR | O_CREAT | O_TRUNC, 0600, mount_.get());
  sys::Program program{.arguments = {git_, "-c", sys::format("core.attributesFile={}/attributes", mount_point)},
                       .environment = {"GIT_DIR=" + (repository.empty() ? "/dev/null" : repository),
                                       "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1"},
                       .descriptors = {-1, output.get(), -1},
                       .directory = mount_point};
  program.arguments.insert(program.arguments.end(), arguments.begin(), arguments.end());
  const int status = sys::shell_status(sys::spawn(program).wait_for(patience).value_or(SIGKILL));
  return {status, sys::read_file("output", SIZE_MAX, mount_.get())};
}

}  // namespace hutch::history
