#include "runner/e2b/ports.h"

#include "http/dial.h"
#include "runner/e2b/peers.h"

namespace hutch::runner::e2b {
namespace {

constexpr const char* traffic_token_field = "e2b-traffic-access-token";

sys::Fd dial_inside(Agent& agent, uint16_t port) try {
  for (const char* text : {"127.0.0.1", "::1"}) {
    const sys::Address address = sys::Address::parse(text).value();
    const sys::SocketAddress place(address, port);
    sys::Fd socket = std::move(agent.call(ipc::OpenPort{port, address.family()}).descriptors.at(0));
    if (http::connect_within(socket.get(), place.get(), place.size, std::chrono::seconds(10))) return socket;
  }
  throw ApiError(502, "unreachable",
                 sys::format("the sandbox is running, but the port is not open: nothing listens on {}", port));
} catch (const Error& error) {
  throw ApiError(error.system_error() == EPERM ? 403 : 502, "unreachable", error.what());
}

}  // namespace

void forward_to_port(Sandboxes& sandboxes, const AgentRecord& record, uint16_t port, const Request& request,
                     http::Stream& connection) {
  if (!has_public_ports(record.spec) &&
      !is_same_secret(request.field(traffic_token_field), sandboxes.traffic_token(record.spec))) {
    throw ApiError(403, "forbidden",
                   sys::format("this sandbox's ports need its traffic access token, in {}", traffic_token_field));
  }
  const Inside sandbox = sandboxes.enter(record);
  http::HeaderFields changes{
      {traffic_token_field, ""}, {forwarded_field, ""}, {"e2b-sandbox-id", ""}, {"e2b-sandbox-port", ""}};
  // A client may send the same headers everywhere.
  for (const auto& [name, value] : request.fields) {
    if (sandboxes.service.token.value().matches(value.substr(value.rfind(' ') + 1))) changes[name] = "";
  }
  if (std::string mask = Fields(record.spec.e2b).part("network").text("maskRequestHost"); !mask.empty()) {
    constexpr std::string_view slot = "${PORT}";
    if (const size_t at = mask.find(slot); at != std::string::npos) mask.replace(at, slot.size(), std::to_string(port));
    changes["x-forwarded-host"] = request.field("host");
    changes["host"] = mask;
  }
  sys::Fd socket = dial_inside(*sandbox.agent, port);
  try {
    connection.forward({std::move(socket)}, changes);
  } catch (const sys::Error& error) {
    throw ApiError(502, "unreachable", sys::format("the server on port {} failed: {}", port, error.what()));
  }
}

}  // namespace hutch::runner::e2b
