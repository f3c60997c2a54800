#pragma once

#include <optional>

#include "sys/text.h"

// AWS's Signature Version 4.
namespace hutch::gateway {

using NamedValues = std::vector<std::pair<std::string, std::string>>;

struct AwsKeys {
  std::string id;
  std::string secret;
  std::string token;  // Of a session.
  bool operator==(const AwsKeys&) const = default;
};

struct AwsRequest {
  std::string method;
  std::string path;     // As it is sent.
  NamedValues query;    // Decoded.
  NamedValues headers;  // With names in lower case.
};

struct AwsScope {
  std::string service;
  std::string region;
  std::string time;  // As in 20150830T123600Z.
};

// The value of Authorization. It signs all of the request's headers.
std::string aws_authorization(const AwsRequest& request, std::string_view payload_hash, const AwsScope& scope,
                              const AwsKeys& keys);

std::string sha256_in_hex(std::string_view bytes);

// Nothing at a broken escape.
std::optional<std::string> without_escapes(std::string_view text);
// Of a query or a form, without a question mark.
std::optional<NamedValues> parse_form(std::string_view text);

// These are sent as they are signed, so that AWS can't read them otherwise.
std::string canonical_query(NamedValues query);
std::string canonical_s3_path(std::string_view path);

}  // namespace hutch::gateway
