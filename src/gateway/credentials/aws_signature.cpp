#include "gateway/credentials/aws_signature.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <boost/url/encode.hpp>
#include <boost/url/pct_string_view.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <map>

#include "gateway/credentials/crypto.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

using Sha256Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

std::string digest_in_hex(const Sha256Digest& digest) {
  std::string text;
  for (const unsigned char byte : digest) text += sys::format("{:02x}", byte);
  return text;
}

Sha256Digest hmac_sha256(std::string_view key, std::string_view text) {
  Sha256Digest digest{};
  if (::HMAC(::EVP_sha256(), key.data(), static_cast<int>(key.size()), bytes_of(text), text.size(), digest.data(),
             nullptr) == nullptr)
    throw sys::Error("OpenSSL could not sign the request");
  return digest;
}

std::string escaped_path(std::string_view path) {
  return boost::urls::encode(path, boost::urls::unreserved_chars + '/');
}

}  // namespace

std::string sha256_in_hex(std::string_view bytes) {
  Sha256Digest digest{};
  ::SHA256(bytes_of(bytes), bytes.size(), digest.data());
  return digest_in_hex(digest);
}

std::optional<std::string> without_escapes(std::string_view text) {
  const auto checked = boost::urls::make_pct_string_view(text);
  return checked ? std::optional<std::string>(checked->decode()) : std::nullopt;
}

std::optional<NamedValues> parse_form(std::string_view text) {
  NamedValues values;
  for (auto& piece : sys::split(text, '&')) {
    std::ranges::replace(piece, '+', ' ');
    const size_t equals = piece.find('=');
    auto name = without_escapes(std::string_view(piece).substr(0, equals));
    auto value = without_escapes(equals == std::string::npos ? "" : std::string_view(piece).substr(equals + 1));
    if (!name || !value) return std::nullopt;
    values.emplace_back(std::move(*name), std::move(*value));
  }
  return values;
}

std::string canonical_query(NamedValues query) {
  for (auto& [name, value] : query) {
    name = boost::urls::encode(name, boost::urls::unreserved_chars);
    value = boost::urls::encode(value, boost::urls::unreserved_chars);
  }
  std::ranges::sort(query);
  std::string text;
  for (const auto& [name, value] : query) text += sys::format("{}{}={}", text.empty() ? "" : "&", name, value);
  return text;
}

std::string canonical_s3_path(std::string_view path) {
  return escaped_path(without_escapes(path).value_or(std::string(path)));
}

std::string aws_authorization(const AwsRequest& request, std::string_view payload_hash, const AwsScope& scope,
                              const AwsKeys& keys) {
  std::map<std::string, Strings> headers;
  for (const auto& [name, value] : request.headers)
    headers[name].push_back(sys::join(sys::split(sys::replace_all(value, "\t", " "), ' '), " "));
  Strings names;
  std::string lines;
  for (const auto& [name, values] : headers) {
    names.push_back(name);
    lines += sys::format("{}:{}\n", name, sys::join(values, ","));
  }
  // Every service but S3 escapes the escapes of a path.
  const std::string path = scope.service == "s3" ? canonical_s3_path(request.path) : escaped_path(request.path);
  const std::string canonical = sys::format("{}\n{}\n{}\n{}\n{}\n{}", request.method, path,
                                            canonical_query(request.query), lines, sys::join(names, ";"), payload_hash);

  const Strings parts{scope.time.substr(0, scope.time.find('T')), scope.region, scope.service, "aws4_request"};
  std::string key = "AWS4" + keys.secret;
  for (const auto& part : parts) {
    const Sha256Digest next = hmac_sha256(key, part);
    key.assign(next.begin(), next.end());
  }
  const std::string text =
      sys::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", scope.time, sys::join(parts, "/"), sha256_in_hex(canonical));
  return sys::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}", keys.id,
                     sys::join(parts, "/"), sys::join(names, ";"), digest_in_hex(hmac_sha256(key, text)));
}

}  // namespace hutch::gateway
