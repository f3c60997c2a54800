#include <dlfcn.h>
#include <sys/mman.h>

#include "client/state.h"
#include "sys/path.h"

namespace hutch {
namespace {

Strings policy_arguments(const Host& host, const Policy& policy, Strings words) {
  if (!policy.project.empty()) words.push_back("--project=" + policy.project);
  for (const auto& profile : policy.profiles) words.push_back("--profile=" + profile);
  for (const auto& socket : policy.sockets) {
    if (socket.inside_path.find('=') != std::string::npos)
      throw Error(ErrorCode::bad_argument, "a socket's path inside can't hold '='; choose another");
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

Strings remarks_in(const sys::Fd& errors) {
  Strings lines = sys::split(sys::read_from_start(errors, 16 * sys::mebibyte), '\n');
  for (auto& line : lines) line.erase(0, line.starts_with("hutch: ") ? 7 : 0);
  return lines;
}

}  // namespace

std::string client::Answer::complaint() const {
  return remarks.empty() ? sys::format("hutch ended with status {}, and without a word", status) : remarks.back();
}

client::Answer client::ask_hutch(const Host& host, Strings arguments) {
  check_no_nul(arguments);
  arguments.insert(arguments.begin(), host.executable);
  return at_edge([&] {
    const sys::Fd text = sys::memory_file();
    const sys::Fd errors = sys::memory_file();
    const int status = sys::spawn({.arguments = arguments,
                                   .environment = sys::whole_environment(),
                                   .descriptors = {-1, text.get(), errors.get()}})
                           .wait();
    return Answer{sys::shell_status(status), sys::read_from_start(text, SIZE_MAX), remarks_in(errors)};
  });
}

std::string Host::installed_executable() {
  Dl_info library{};
  ::dladdr(reinterpret_cast<void*>(&policy_arguments), &library);
  const std::string path = library.dli_fname != nullptr ? sys::real_path(library.dli_fname).value_or("") : "";
  return sys::parent_path(sys::parent_path(path)) + "/bin/hutch";
}

std::unique_ptr<Sandbox::State> client::launch(const Host& host, const Policy& policy, int embedding) {
  return at_edge([&] {
    auto state = std::make_unique<Sandbox::State>();
    state->executable = sys::Path(sys::real_path(host.executable).value_or(host.executable));
    ipc::ControlChannel theirs;
    std::tie(state->channel, theirs) = ipc::ControlChannel::pair();
    const sys::Fd errors = sys::memory_file();
    sys::Program program{.arguments = policy_arguments(host, policy, {host.executable, "__embed"}),
                         .environment = sys::whole_environment(),
                         .descriptors = {-1, -1, errors.get(), theirs.fd()}};
    if (embedding >= 0) {
      program.arguments.emplace_back("--embedding");
      program.descriptors.push_back(embedding);
    }
    state->supervisor = sys::spawn(program);
    theirs.close();

    auto news = state->channel.receive();
    const auto* attached = news ? news->as<ipc::Attached>() : nullptr;
    if (attached == nullptr) {
      const int status = sys::shell_status(state->supervisor.wait());
      throw Error(ErrorCode::refused, Answer{.status = status, .remarks = remarks_in(errors)}.complaint());
    }
    state->facts = *attached;
    state->spawner = ipc::SpawnChannel(std::move(news->descriptors.at(0)));
    return state;
  });
}

Sandbox Host::create(const Policy& policy) const { return Sandbox(client::launch(*this, policy)); }

std::string Host::plan(const Policy& policy) const {
  client::Answer answer = client::ask_hutch(*this, policy_arguments(*this, policy, {"plan", "--json", "--no-saved"}));
  if (answer.status != 0) throw Error(ErrorCode::refused, answer.complaint());
  return std::move(answer.output);
}

Completed Host::run(const Policy& policy, const Command& command, const RunOptions& options) const {
  Sandbox sandbox = create(policy);
  Result result = sandbox.run(command, options);
  return {.result = std::move(result), .report = sandbox.stop()};
}

}  // namespace hutch
