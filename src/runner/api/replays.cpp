#include "runner/api/replays.h"

#include "http/base64.h"
#include "runner/api/token.h"

namespace hutch::runner {
namespace {

constexpr size_t max_key_bytes = 255;
constexpr int64_t kept_api_bytes = int64_t{64} << 20;
constexpr int64_t kept_agent_bytes = int64_t{1} << 20;

std::string fingerprint(const Request& request) {
  return http::to_base64(sha256(sys::format("{} {}\n{}", request.method, request.target, request.body)));
}

}  // namespace

Reply Replays::once(const std::string& agent, const Request& request, const std::function<Reply(const Remember&)>& work,
                    const std::function<void()>& before_reading) {
  if (!request.fields.contains("idempotency-key")) return work([](Database&, const Reply&) {});
  const std::string& key = request.fields.at("idempotency-key");
  if (key.empty() || key.size() > max_key_bytes)
    throw ApiError(400, "bad_request", sys::format("an Idempotency-Key must have 1 to {} bytes", max_key_bytes));
  const std::string print = fingerprint(request);
  const KeyedLocks::Hold hold(keys_, sys::format("{}/{}", agent, key));
  if (before_reading) before_reading();
  std::optional<Reply> first;
  store_.read([&](Database& database) {
    database.run("SELECT request, status, body FROM replies WHERE agent = ? AND key = ?", {agent, key},
                 [&](Database::Row row) {
                   if (row.text(0) != print) {
                     throw ApiError(422, "key_reused",
                                    "this Idempotency-Key came with another request before; use a new key for each");
                   }
                   first = {.status = static_cast<unsigned>(row.number(1)),
                            .body = row.text(2),
                            .fields = {{"Idempotent-Replayed", "true"}}};
                   return false;
                 });
  });
  if (first) return std::move(*first);

  bool remembered = false;
  const Remember remember = [&](Database& database, const Reply& reply) {
    const int64_t total = database.number("SELECT max(total) FROM replies WHERE agent = ?", {agent}) +
                          std::ssize(reply.body) + std::ssize(key) + std::ssize(print);
    database.run("DELETE FROM replies WHERE agent = ? AND total < ?",
                 {agent, total - (agent.empty() ? kept_api_bytes : kept_agent_bytes)});
    database.run("INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?)",
                 {agent, key, print, int64_t{reply.status}, total, reply.body});
    remembered = true;
  };
  Reply reply = work(remember);
  if (!remembered) store_.write([&](Database& database) { remember(database, reply); });
  return reply;
}

Reply Replays::append_once(const std::string& agent, const Request& request, const std::function<Event()>& make_event,
                           const Store::Change& also) {
  return once(agent, request, [&](const Remember& remember) {
    Reply reply;
    store_.append(make_event(), [&](Database& database, int64_t seq) {
      if (also) also(database, seq);
      reply = json_reply(201, boost::json::object{{"seq", seq}});
      remember(database, reply);
    });
    return reply;
  });
}

}  // namespace hutch::runner
