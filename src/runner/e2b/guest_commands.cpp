#include "runner/e2b/guest_commands.h"

#include "sys/event_loop.h"

namespace hutch::runner::e2b {

ipc::Labels variables_of(const AgentSpec& spec) {
  const Fields settings(spec.e2b);
  ipc::Labels variables = settings.pairs("envs");
  if (spec.is_guest) {
    variables.insert(
        {{"E2B_SANDBOX", "true"}, {"E2B_SANDBOX_ID", spec.id}, {"E2B_TEMPLATE_ID", settings.text("template")}});
  }
  return variables;
}

ipc::Spawn spawn_for(const AgentSpec& spec, const GuestCommand& command) {
  const Fields settings(spec.e2b);
  std::string directory = command.directory.empty() ? settings.text("workdir") : command.directory;
  if (directory == "~" || directory.starts_with("~/")) directory[0] = '.';
  ipc::Labels variables = command.envs;
  variables.merge(variables_of(spec));
  ipc::Spawn request = client::request_for(
      {.arguments = command.arguments, .environment = entries_of(variables), .directory = directory});
  request.user = command.user.empty() ? settings.text("user") : command.user;
  return request;
}

ipc::FileCall with_defaults(const AgentSpec& spec, ipc::FileCall call) {
  const Fields settings(spec.e2b);
  if (call.user.empty()) call.user = settings.text("user");
  if (call.path.empty()) call.path = settings.text("workdir");
  return call;
}

int run_in_guest(const Inside& sandbox, const GuestCommand& command, const Sink& output, const std::stop_token& stop,
                 int input) {
  sys::Pipe pipe = sys::make_pipe();
  const sys::Fd null = sys::open_file("/dev/null", O_RDONLY);
  ipc::Session session = start_session(*sandbox.agent, spawn_for(sandbox.spec, command),
                                       {input < 0 ? null.get() : input, pipe.write.get(), pipe.write.get()});
  pipe.write.reset();
  sys::set_nonblocking(pipe.read.get());
  sys::EventLoop loop;
  sys::Watch reading;
  const auto pass_on = [&] {
    std::array<char, 65536> block;
    const ssize_t size = sys::attempt(::read, pipe.read.get(), block.data(), block.size());
    if (size == 0) reading.reset();
    if (size > 0) output({block.data(), static_cast<size_t>(size)});
    return size > 0;
  };
  reading = loop.on(pipe.read.get(), pass_on);
  const sys::Watch news = loop.on(session.fd(), [&] { session.advance(); });
  const std::stop_callback killer(stop, [&] { session.signal(SIGKILL); });
  while (!session.finished()) loop.run_once();
  // A child that it left may write for ever.
  for (int blocks = 0; blocks < 32 && pass_on();) ++blocks;
  const auto status = own_status_of(session);
  if (!status) throw sandbox_is_gone();
  return sys::shell_status(*status);
}

}  // namespace hutch::runner::e2b
