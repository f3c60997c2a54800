#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sys/address.h"

// Just enough DNS for a stub that forwards nothing.
namespace hutch::gateway {

struct DnsQuery {
  std::string name;  // A dot within a label becomes a space, so that it can't pass for another name.
  bool wants_ipv4 = false;
  std::string packet;  // The header and the one question.
};

enum class DnsCode : uint8_t { ok = 0, server_failure = 2, no_such_name = 3 };

std::optional<DnsQuery> parse_dns_query(std::string_view packet);
std::string dns_answer(const DnsQuery& query, DnsCode code, const std::optional<sys::Address>& address = {});

}  // namespace hutch::gateway
