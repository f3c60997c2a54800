#include <dlfcn.h>
#include <sys/mman.h>

#include "client/state.h"
#include "sys/path.h"

namespace hutch {
namespace {

Strings supervisor_arguments(const Host& host, const Policy& policy) {
  Strings words{host.executable, "__embed"};
  if (!policy.project.empty()) words.push_back("--project=" + policy.project);
  for (const auto& profile : policy.profiles) words.push_back("--profile=" + profile);
  for (const auto& socket : policy.sockets) {
    if (socket.inside_path.find('=') != std::string::npos)
      throw Error("a socket's path inside can't hold '='; choose another");
    const std::string path = socket.host_path.starts_with('/')
                                 ? socket.host_path
                                 : sys::join_path(sys::current_directory(), socket.host_path);
    words.push_back(socket.inside_path.empty() ? "--socket=" + path
                                               : sys::format("--socket-at={}={}", socket.inside_path, path));
  }
  if (host.exec)
    words.insert(words.end(), {"--exec-wrapper=" + host.exec->wrapper, "--exec-killer=" + host.exec->killer});
  words.insert(words.end(), policy.options.begin(), policy.options.end());
  client::check_no_nul(words);
  return words;
}

// What a supervisor that refused to start wrote to its standard error.
std::string complaint_in(int file, const std::string& executable) {
  ::lseek(file, 0, SEEK_SET);
  const Strings lines = sys::split(sys::read_all(file, sys::mebibyte, "hutch's errors"), '\n');
  if (lines.empty()) return executable + " ended without making a sandbox";
  return lines.back().substr(lines.back().starts_with("hutch: ") ? 7 : 0);
}

}  // namespace

std::string Host::installed_executable() {
  Dl_info library{};
  ::dladdr(reinterpret_cast<void*>(&supervisor_arguments), &library);
  const std::string path = library.dli_fname != nullptr ? sys::real_path(library.dli_fname).value_or("") : "";
  return sys::parent_path(sys::parent_path(path)) + "/bin/hutch";
}

Sandbox Host::create(const Policy& policy) const {
  return client::at_edge([&] {
    auto state = std::make_unique<Sandbox::State>();
    ipc::Channel theirs;
    std::tie(state->channel, theirs) = ipc::Channel::pair();
    const sys::Fd errors(sys::must("create a memory file", ::memfd_create, "errors", MFD_CLOEXEC));
    state->supervisor = sys::spawn({.arguments = supervisor_arguments(*this, policy),
                                    .environment = sys::whole_environment(),
                                    .descriptors = {-1, -1, errors.get(), theirs.fd()}});
    theirs.close();
    auto news = state->channel.receive();
    const auto* attached = news ? news->as<ipc::Attached>() : nullptr;
    if (attached == nullptr) {
      state->supervisor.wait();
      throw Error(complaint_in(errors.get(), executable));
    }
    state->name = attached->name;
    state->project = attached->project;
    state->spawner = ipc::Channel(std::move(news->descriptors.at(0)));
    return Sandbox(std::move(state));
  });
}

Completed Host::run(const Policy& policy, const Command& command, const RunOptions& options) const {
  Sandbox sandbox = create(policy);
  Result result = sandbox.run(command, options);
  return {.result = std::move(result), .report = sandbox.stop()};
}

}  // namespace hutch
