#include "gateway/dns/packets.h"

#include <algorithm>

namespace hutch::gateway {
namespace {

using namespace std::string_view_literals;

constexpr size_t header_bytes = 12;
constexpr auto type_a_class_in = "\0\1\0\1"sv;

}  // namespace

std::optional<DnsQuery> parse_dns_query(std::string_view packet) {
  const bool is_plain_query =
      packet.size() > header_bytes && (packet[2] & 0xF8) == 0 && packet.substr(4, 2) == "\0\1"sv;
  if (!is_plain_query) return std::nullopt;
  DnsQuery query;
  size_t at = header_bytes;
  while (at < packet.size() && packet[at] != 0) {
    const auto length = static_cast<unsigned char>(packet[at]);
    if (length > 63) return std::nullopt;  // A question has nothing earlier to point at.
    std::string label(packet.substr(at + 1, length));
    std::ranges::replace(label, '.', ' ');
    query.name += (query.name.empty() ? "" : ".") + label;
    at += length + 1;
  }
  if (at + 5 > packet.size() || query.name.size() > 253) return std::nullopt;
  query.wants_ipv4 = packet.substr(at + 1, 4) == type_a_class_in;
  query.packet = packet.substr(0, at + 5);
  return query;
}

std::string dns_answer(const DnsQuery& query, DnsCode code, const std::optional<sys::Address>& address) {
  std::string packet = query.packet;
  packet[2] = static_cast<char>(0x84 | (packet[2] & 1));         // A response, with authority.
  packet[3] = static_cast<char>(0x80 | static_cast<int>(code));  // Recursion is available.
  packet.replace(6, 6, 6, '\0');
  if (address) {
    packet[7] = 1;
    packet += "\xC0\x0C"sv;  // The question's name.
    packet += type_a_class_in;
    packet += "\0\0\0\x3C\0\4"sv;  // Good for a minute; four bytes follow.
    packet.append(address->bytes.begin() + 12, address->bytes.end());
  }
  return packet;
}

}  // namespace hutch::gateway
