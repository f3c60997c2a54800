#include "runner/api/exec_route.h"

#include "http/base64.h"
#include "runner/agents/output_text.h"
#include "runner/agents/spool.h"
#include "runner/api/fields.h"

namespace hutch::runner {
namespace {

using TextSink = std::function<void(std::string_view)>;

// As `put_bytes`, a block at a time.
void write_members(const Spool& bytes, std::string_view name, const TextSink& write) {
  bool is_utf8 = true;
  std::string pending;
  const auto write_text = [&](size_t size) {
    const std::string text = sys::as_utf8(std::string_view(pending).substr(0, size));
    is_utf8 = is_utf8 && pending.compare(0, size, text) == 0;
    const std::string quoted = boost::json::serialize(boost::json::string_view(text));
    write(std::string_view(quoted).substr(1, quoted.size() - 2));
    pending.erase(0, size);
  };
  write(sys::format(R"(,"{}":")", name));
  bytes.read([&](std::string_view block) {
    pending += block;
    write_text(pending.size() - unfinished_tail(pending));
  });
  write_text(pending.size());
  if (!is_utf8) {
    write(sys::format(R"(","{}_base64":")", name));
    bytes.read([&](std::string_view block) { write(http::to_base64(block)); });
  }
  write("\"");
}

// One command's result. As JSON, its output can be seven times as long.
class ExecResult {
 public:
  ExecResult(const Service& service, const Agent& agent, const Fields& request)
      : streams_{Spool(service), Spool(service)} {
    constexpr size_t most_bytes = size_t{4} << 20;
    bool is_truncated = false;
    const auto keep = [&](size_t stream, std::string_view block) {
      Spool& spool = streams_.at(stream);
      const std::string_view kept = block.substr(0, most_bytes - spool.size());
      is_truncated |= !spool.add(kept) || kept.size() < block.size();
    };
    const Result result = agent.exec(
        request.command(),
        {.input = request.text("stdin"), .deadline = request.time("timeout_ms", std::chrono::minutes(10))}, keep);
    ending_ = exit_json(result.exit);
    ending_["timed_out"] = result.timed_out;
    ending_["truncated"] = is_truncated;
  }

  [[nodiscard]] bool is_short() const { return streams_[0].size() + streams_[1].size() <= Spool::block_bytes; }

  void write(const TextSink& take) const {
    const std::string ending = boost::json::serialize(ending_);
    take(std::string_view(ending).substr(0, ending.size() - 1));
    write_members(streams_[0], "stdout", take);
    write_members(streams_[1], "stderr", take);
    take("}\n");
  }

  [[nodiscard]] Reply whole() const {
    Reply reply;
    write([&](std::string_view piece) { reply.body += piece; });
    return reply;
  }

 private:
  std::array<Spool, 2> streams_;
  boost::json::object ending_;
};

}  // namespace

std::optional<Reply> exec_command(Service& service, const Agents& agents, const std::string& id, const Request& request,
                                  http::Stream& connection) {
  std::optional<ExecResult> result;
  const auto run = [&] {
    const Fields fields(request.body, {"command", "env", "cwd", "stdin", "timeout_ms"});
    result.emplace(service, *agents.find(id), fields);
  };
  Reply head;
  Spool replayed(service);
  if (request.fields.contains("idempotency-key")) {
    std::unique_lock turn(service.replays.long_reply, std::defer_lock);
    const auto run_to_remember = [&](const Replays::Remember&) {
      turn.unlock();
      run();
      if (!result->is_short()) turn.lock();
      return result->whole();
    };
    Reply reply = service.replays.once("", request, run_to_remember, [&] { turn.lock(); });
    if (result ? result->is_short() : reply.body.size() <= Spool::block_bytes || !replayed.add(reply.body))
      return reply;
    head.fields = reply.fields;
  } else {
    run();
    if (result->is_short()) return result->whole();
  }
  const TextSink send = [&](std::string_view piece) { connection.send(piece); };
  connection.begin(head.content_type, head.fields);
  result ? result->write(send) : replayed.read(send);
  connection.end();
  return std::nullopt;
}

}  // namespace hutch::runner
