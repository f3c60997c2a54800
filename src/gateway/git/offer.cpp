#include "gateway/git/offer.h"

#include <boost/asio/write.hpp>

#include "gateway/fields.h"

namespace hutch::gateway {

Task<bool> await_remote(Context& context, const LoggedConnection& logged, bool by_proxy) {
  const auto deadline = Clock::now() + context.plan.hold;
  for (bool has_waited = false;; has_waited = true) {
    plan::Denial denial{.host = logged->host, .port = logged->port};
    const auto refusal = context.plan.rules.check_host(denial.host, denial.port);
    if (!refusal) co_return false;
    denial.refusal = context.connections.offering_remote(denial.host, denial.port, by_proxy, *refusal);
    if (denial.refusal.missing != rules::Refusal::Missing::remote) co_return has_waited;
    const bool was_sending = std::exchange(logged->may_send_more, false);
    co_await context.questions.hold(denial, deadline);
    logged->may_send_more = was_sending;
  }
}

// A greeting and SSH_MSG_DISCONNECT, whose text the client prints.
Task<> tell_ssh_to_retry(Socket& client) {
  constexpr size_t block_bytes = 8;
  constexpr uint32_t by_application = 11;
  const std::string payload = big_endian(1, 1) + big_endian(by_application, 4) +
                              sized_field("hutch: git can use this remote now; run it again") + sized_field("");
  const size_t padding = (2 * block_bytes) - ((payload.size() + 5) % block_bytes);
  const std::string farewell =
      "SSH-2.0-hutch\r\n" + sized_field(big_endian(padding, 1) + payload + std::string(padding, '\0'));
  co_await asio::async_write(client, asio::buffer(farewell), asio::use_awaitable);
  // Closing with input unread would lose the client those words.
  std::array<char, 2048> ignored;
  for (ErrorCode error; !error;) co_await client.async_read_some(asio::buffer(ignored), into(error));
}

}  // namespace hutch::gateway
