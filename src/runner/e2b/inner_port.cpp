#include "runner/e2b/inner_port.h"

#include "runner/background.h"
#include "runner/e2b/guest_commands.h"

namespace hutch::runner::e2b {

void serve_inner_port(Service& service, const Inside& sandbox) try {
  constexpr size_t most_connections = 8;
  sys::Fd listener = std::move(sandbox.agent->call(ipc::OpenPort{envd_port, AF_INET}).descriptors.at(0));
  sys::set_nonblocking(listener.get());
  sys::serve_on(listener.get(), sys::Address::parse("127.0.0.1").value(), envd_port);
  const auto rate = std::make_shared<RateLimit>(service.options.agent_rate);
  const Reply variables = json_reply(200, json_of(variables_of(sandbox.spec)));
  const auto handle = [rate, variables](const Request& request, http::Stream& connection) -> std::optional<Reply> {
    if (!rate->admit(0)) rest(connection.stop_token(), Milliseconds(10));
    if (request.method == "GET" && request.path == Strings{"envs"}) return variables;
    if (request.method == "GET" && request.path == Strings{"health"}) return Reply{.status = 204};
    return rest_error({501, "not_served", "inside a sandbox, only GET /envs and /health are served"});
  };
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): std::function owns it.
  http::Server::Options options = api_options(most_connections, 4096, handle);
  options.is_tcp = true;
  const std::scoped_lock lock(sandbox.activity->mutex);
  sandbox.activity->inner_port.emplace(service.loop, std::move(listener), std::move(options));
} catch (const Error& error) {
  if (error.system_error() != EPERM) throw;
}

}  // namespace hutch::runner::e2b
