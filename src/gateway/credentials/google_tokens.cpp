#include "gateway/credentials/google_tokens.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "gateway/credentials/aws_signature.h"
#include "gateway/credentials/crypto.h"
#include "http/base64.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

std::string rs256_signature(const std::string& pem, std::string_view text) {
  const Owned<BIO, ::BIO_free> input(::BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  std::string no_password;  // With none at all, OpenSSL would ask the terminal.
  const Owned<EVP_PKEY, ::EVP_PKEY_free> key(
      ::PEM_read_bio_PrivateKey(input.get(), nullptr, nullptr, no_password.data()));
  const Owned<EVP_MD_CTX, ::EVP_MD_CTX_free> signer(::EVP_MD_CTX_new());
  size_t size = key ? ::EVP_PKEY_get_size(key.get()) : 0;
  std::string signature(size, '\0');
  if (!key || !signer || ::EVP_DigestSignInit(signer.get(), nullptr, ::EVP_sha256(), nullptr, key.get()) != 1 ||
      ::EVP_DigestSign(signer.get(), reinterpret_cast<unsigned char*>(signature.data()), &size, bytes_of(text),
                       text.size()) != 1) {
    ::ERR_clear_error();
    throw sys::Error("the service account's private_key is not valid");
  }
  signature.resize(size);
  return signature;
}

}  // namespace

std::string google_token_request(const json::object& credentials, int64_t now) {
  if (text_at(credentials, "type") == "authorized_user") {
    NamedValues form{{"grant_type", "refresh_token"}};
    for (const char* key : {"client_id", "client_secret", "refresh_token"})
      form.emplace_back(key, text_at(credentials, key));
    return canonical_query(std::move(form));
  }
  const json::object head{{"alg", "RS256"}, {"typ", "JWT"}, {"kid", text_at(credentials, "private_key_id")}};
  const json::object claims{{"iss", text_at(credentials, "client_email")},
                            {"scope", "https://www.googleapis.com/auth/cloud-platform"},
                            {"aud", sys::format("https://{}/token", google_token_host)},
                            {"iat", now},
                            {"exp", now + 3600}};
  const std::string text =
      http::to_base64_url(plan::json_line(head)) + "." + http::to_base64_url(plan::json_line(claims));
  const std::string signature = http::to_base64_url(rs256_signature(text_at(credentials, "private_key"), text));
  return canonical_query(
      {{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"}, {"assertion", text + "." + signature}});
}

}  // namespace hutch::gateway
