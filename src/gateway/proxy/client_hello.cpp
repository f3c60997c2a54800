#include "gateway/proxy/client_hello.h"

#include "gateway/fields.h"

namespace hutch::gateway {
namespace {

using HelloState = ClientHello::State;

constexpr size_t max_hello_bytes = 65536;
constexpr char handshake_record = 22;

ClientHello read_hello(std::string_view body) {
  bool broken = false;
  HeaderFields hello(body, broken);
  hello.take(2 + 32);  // Version and random.
  hello.sized(1);      // Session.
  hello.sized(2);      // Ciphers.
  hello.sized(1);      // Compression.
  ClientHello result;
  for (HeaderFields extensions = hello.empty() ? hello : hello.nested(2); !extensions.empty();) {
    const size_t type = extensions.number(2);
    HeaderFields extension = extensions.nested(2);
    if (type != 0) continue;
    HeaderFields names = extension.nested(2);
    names.take(1);
    // With two names, we and the server might each pick a different one.
    broken |= !result.server_name.empty();
    result.server_name = names.sized(2);
    broken |= result.server_name.empty() || !names.empty() || !extension.empty();
  }
  result.state = broken || !hello.empty() ? HelloState::malformed : HelloState::complete;
  return result;
}

}  // namespace

ClientHello inspect_client_hello(std::string_view bytes) {
  if (!bytes.empty() && (bytes[0] < 20 || bytes[0] > 23)) return {.state = HelloState::not_tls};
  if (bytes.size() < 6) return {};
  // Some servers ignore the first record's version, and some skip records that come before the hello.
  const bool starts_hello = bytes[0] == handshake_record && bytes[5] == 1;
  if (!starts_hello)
    return {.state = bytes[1] == 3 && bytes[2] >= 1 && bytes[2] <= 4 ? HelloState::malformed : HelloState::not_tls};

  std::string handshake;
  bool cut_short = false;
  for (HeaderFields records(bytes, cut_short); !records.empty();) {
    if (records.take(3)[0] != handshake_record) return {.state = HelloState::malformed};
    const std::string_view fragment = records.sized(2);
    if (cut_short) break;
    handshake += fragment;
    bool unfinished = false;
    HeaderFields message(handshake, unfinished);
    message.take(1);
    const std::string_view body = message.sized(3);
    if (!unfinished) return read_hello(body);
  }
  return {.state = bytes.size() > max_hello_bytes ? HelloState::malformed : HelloState::incomplete};
}

}  // namespace hutch::gateway
