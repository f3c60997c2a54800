#include "gateway/ssh/messages.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>

#include "gateway/credentials/crypto.h"
#include "gateway/fields.h"

namespace hutch::gateway {
namespace {

constexpr size_t request_identities = 11;
constexpr size_t sign_request = 13;
constexpr size_t extension_request = 27;
constexpr size_t userauth_request = 50;

using PublicKey = Owned<EVP_PKEY, ::EVP_PKEY_free>;
using Number = Owned<BIGNUM, ::BN_free>;
using KeyBuilder = Owned<OSSL_PARAM_BLD, ::OSSL_PARAM_BLD_free>;

// RFC 4252, section 7, and OpenSSH's form that names the host's key.
bool read_login(HeaderFields data, AgentRequest& request) {
  request.session = data.sized(4);
  const bool is_userauth = data.number(1) == userauth_request;
  data.sized(4);  // The user.
  const std::string_view service = data.sized(4);
  const std::string_view method = data.sized(4);
  const bool is_signed = data.number(1) == 1;
  data.sized(4);  // The algorithm.
  const bool has_same_key = data.sized(4) == request.key;
  const bool names_host = method == "publickey-hostbound-v00@openssh.com";
  if (names_host) request.host_key = data.sized(4);
  return is_userauth && service == "ssh-connection" &&
         (names_host ? !request.host_key.empty() : method == "publickey") && is_signed && has_same_key && data.empty();
}

Number number_of(std::string_view bytes) {
  return Number(::BN_bin2bn(bytes_of(bytes), static_cast<int>(bytes.size()), nullptr));
}

PublicKey build_key(const char* type, const KeyBuilder& builder) {
  const Owned<OSSL_PARAM, ::OSSL_PARAM_free> parameters(::OSSL_PARAM_BLD_to_param(builder.get()));
  const Owned<EVP_PKEY_CTX, ::EVP_PKEY_CTX_free> context(::EVP_PKEY_CTX_new_from_name(nullptr, type, nullptr));
  EVP_PKEY* key = nullptr;
  if (parameters && context && ::EVP_PKEY_fromdata_init(context.get()) == 1)
    ::EVP_PKEY_fromdata(context.get(), &key, EVP_PKEY_PUBLIC_KEY, parameters.get());
  return PublicKey(key);
}

bool verifies(const PublicKey& key, const EVP_MD* digest, std::string_view signature, std::string_view data) {
  const Owned<EVP_MD_CTX, ::EVP_MD_CTX_free> context(::EVP_MD_CTX_new());
  const bool is_valid =
      key && context && ::EVP_DigestVerifyInit(context.get(), nullptr, digest, nullptr, key.get()) == 1 &&
      ::EVP_DigestVerify(context.get(), bytes_of(signature), signature.size(), bytes_of(data), data.size()) == 1;
  ::ERR_clear_error();
  return is_valid;
}

bool verifies_ecdsa(HeaderFields key, HeaderFields signature, std::string_view data) {
  const std::string_view curve = key.sized(4);
  const std::string_view point = key.sized(4);
  const bool is_256 = curve == "nistp256";
  const bool is_384 = curve == "nistp384";
  const KeyBuilder builder(::OSSL_PARAM_BLD_new());
  const Owned<ECDSA_SIG, ::ECDSA_SIG_free> pair(::ECDSA_SIG_new());
  Number first = number_of(signature.sized(4));
  Number second = number_of(signature.sized(4));
  if (!builder || !pair || !first || !second) return false;
  ::OSSL_PARAM_BLD_push_utf8_string(builder.get(), OSSL_PKEY_PARAM_GROUP_NAME,
                                    is_256   ? "P-256"
                                    : is_384 ? "P-384"
                                             : "P-521",
                                    0);
  ::OSSL_PARAM_BLD_push_octet_string(builder.get(), OSSL_PKEY_PARAM_PUB_KEY, point.data(), point.size());
  ::ECDSA_SIG_set0(pair.get(), first.release(), second.release());
  std::string encoded(std::max(::i2d_ECDSA_SIG(pair.get(), nullptr), 0), '\0');
  auto* end = reinterpret_cast<unsigned char*>(encoded.data());
  ::i2d_ECDSA_SIG(pair.get(), &end);
  return verifies(build_key("EC", builder),
                  is_256   ? ::EVP_sha256()
                  : is_384 ? ::EVP_sha384()
                           : ::EVP_sha512(),
                  encoded, data);
}

bool verifies_rsa(HeaderFields key, const EVP_MD* digest, std::string_view signature, std::string_view data) {
  const Number exponent = number_of(key.sized(4));
  const Number modulus = number_of(key.sized(4));
  const KeyBuilder builder(::OSSL_PARAM_BLD_new());
  if (!builder || !exponent || !modulus) return false;
  ::OSSL_PARAM_BLD_push_BN(builder.get(), OSSL_PKEY_PARAM_RSA_E, exponent.get());
  ::OSSL_PARAM_BLD_push_BN(builder.get(), OSSL_PKEY_PARAM_RSA_N, modulus.get());
  return verifies(build_key("RSA", builder), digest, signature, data);
}

}  // namespace

AgentRequest parse_agent_request(std::string_view message) {
  using enum AgentRequest::Kind;
  bool is_cut = message.size() > AgentRequest::max_bytes;
  HeaderFields fields(message, is_cut);
  AgentRequest request;
  const size_t type = fields.number(1);
  if (type == request_identities) {
    request.kind = list;
  } else if (type == extension_request && fields.sized(4) == "session-bind@openssh.com") {
    request.host_key = fields.sized(4);
    request.session = fields.sized(4);
    request.signature = fields.sized(4);
    request.kind = fields.number(1) == 0 ? bind : other;
  } else if (type == sign_request) {
    request.key = fields.sized(4);
    request.kind = read_login(fields.nested(4), request) ? login : other;
    fields.number(4);  // Flags.
  }
  return is_cut || !fields.empty() || request.kind == other ? AgentRequest{} : request;
}

bool is_ssh_signature(std::string_view key, std::string_view signature, std::string_view data) {
  bool is_cut = false;
  HeaderFields key_fields(key, is_cut);
  HeaderFields signature_fields(signature, is_cut);
  const std::string_view type = key_fields.sized(4);
  const std::string_view algorithm = signature_fields.sized(4);
  const std::string_view bytes = signature_fields.sized(4);
  bool is_valid = false;
  if (type == "ssh-ed25519" && algorithm == type) {
    const std::string_view raw = key_fields.sized(4);
    is_valid = verifies(PublicKey(::EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, bytes_of(raw), raw.size())),
                        nullptr, bytes, data);
  } else if (type.starts_with("ecdsa-sha2-nistp") && algorithm == type) {
    is_valid = verifies_ecdsa(key_fields, HeaderFields(bytes, is_cut), data);
  } else if (type == "ssh-rsa" && (algorithm == "rsa-sha2-256" || algorithm == "rsa-sha2-512")) {
    is_valid = verifies_rsa(key_fields, algorithm == "rsa-sha2-256" ? ::EVP_sha256() : ::EVP_sha512(), bytes, data);
  }
  return is_valid && !is_cut;
}

}  // namespace hutch::gateway
