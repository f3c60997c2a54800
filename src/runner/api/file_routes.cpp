#include "runner/api/file_routes.h"

#include "runner/e2b/file_calls.h"

namespace hutch::runner {
namespace {

std::string file_named_in(const Request& request) {
  const Strings paths = Parameters(request, {"path"}).all("path");
  if (paths.size() != 1 || paths[0].empty()) throw ApiError(400, "bad_request", "name one file, as ?path=PATH");
  return paths[0];
}

}  // namespace

bool is_file_upload(const Request& request) {
  const Strings& path = request.path;
  return request.method == "PUT" && path.size() == 4 && path[0] == "v1" && path[1] == "agents" && path[3] == "files";
}

void send_file(const Agent& agent, const Request& request, http::Stream& connection) {
  const auto opened =
      e2b::open_inside(agent, {.kind = ipc::FileCall::Kind::read, .path = file_named_in(request)}, connection);
  // A browser must not take it for a page of the API's own.
  const Reply head{.content_type = "application/octet-stream", .fields = {{"X-Content-Type-Options", "nosniff"}}};
  connection.send_file(head, opened.file.get(), 0, sys::stat_of(opened.file.get()).st_size);
}

Reply receive_file(const Service& service, const Agent& agent, const Request& request, http::Stream& connection) {
  const std::string path = file_named_in(request);
  if (!sys::is_one_of(request.field("content-encoding"), {"", "identity"}))
    throw ApiError(400, "bad_request", "send the file as it is, without a Content-Encoding");
  const auto check_quota = [quota = service.options.agent_disk](uint64_t bytes) {
    if (quota != 0 && bytes > quota) throw ApiError(507, "too_large", "the file is over the runner's --agent-disk");
  };
  check_quota(sys::parse_number<uint64_t>(request.field("content-length")).value_or(0));
  const auto opened = e2b::open_inside(agent, {.kind = ipc::FileCall::Kind::write, .path = path}, connection);
  uint64_t size = 0;
  try {
    for (std::string_view piece; !(piece = connection.read()).empty(); ++agent.activity) {
      check_quota(size += piece.size());
      sys::write_all(opened.file.get(), piece);
    }
  } catch (const sys::Error& error) {
    throw e2b::file_error(error.code(), sys::format("{} is incomplete: {}", path, error.what()));
  }
  return json_reply(200, boost::json::object{{"path", sys::as_utf8(opened.entry.path)}, {"size", size}});
}

}  // namespace hutch::runner
