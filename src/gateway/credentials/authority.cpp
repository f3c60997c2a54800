#include "gateway/credentials/authority.h"

#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <set>

#include "gateway/credentials/crypto.h"
#include "gateway/fields.h"

namespace hutch::gateway {
namespace {

using PrivateKey = Owned<EVP_PKEY, ::EVP_PKEY_free>;
using Certificate = Owned<X509, ::X509_free>;
using MemoryIo = Owned<BIO, ::BIO_free>;
using Extensions = std::vector<std::pair<int, std::string>>;

void need(bool succeeded) {
  if (!succeeded) throw sys::Error(sys::format("OpenSSL failed: {}", ::ERR_error_string(::ERR_get_error(), nullptr)));
}

PrivateKey make_key() {
  PrivateKey key(::EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  need(key != nullptr);
  return key;
}

// Without an issuer, it signs itself.
Certificate certify(EVP_PKEY* key, const std::string& unit, const Extensions& extensions, X509* issuer,
                    EVP_PKEY* signer) {
  constexpr long day = 86400;
  Certificate made(::X509_new());
  X509* const own = made.get();
  std::array<unsigned char, 8> random{};
  need(own != nullptr && ::RAND_bytes(random.data(), random.size()) == 1);
  const uint64_t serial = std::bit_cast<uint64_t>(random) >> 1;
  ::X509_set_version(own, X509_VERSION_3);
  ::ASN1_INTEGER_set_uint64(::X509_get_serialNumber(own), serial);
  ::X509_gmtime_adj(::X509_getm_notBefore(own), -day);
  ::X509_gmtime_adj(::X509_getm_notAfter(own), 365 * day);
  // With spaces, so that no client takes it for a host's name.
  const std::string name = sys::format("hutch {} {:x}", unit, serial);
  need(::X509_NAME_add_entry_by_txt(::X509_get_subject_name(own), issuer == nullptr ? "CN" : "O", MBSTRING_ASC,
                                    bytes_of(name), -1, -1, 0) == 1);
  if (issuer == nullptr) issuer = own;
  need(::X509_set_issuer_name(own, ::X509_get_subject_name(issuer)) == 1 && ::X509_set_pubkey(own, key) == 1);
  X509V3_CTX context{};
  ::X509V3_set_ctx(&context, issuer, own, nullptr, nullptr, 0);
  for (const auto& [kind, value] : extensions) {
    const Owned<X509_EXTENSION, ::X509_EXTENSION_free> extension(
        ::X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()));
    need(extension != nullptr && ::X509_add_ext(own, extension.get(), -1) == 1);
  }
  need(::X509_sign(own, signer, ::EVP_sha256()) > 0);
  return made;
}

std::string written(X509* certificate, int (*write)(BIO*, const X509*)) {
  const MemoryIo memory(::BIO_new(::BIO_s_mem()));
  need(memory != nullptr && write(memory.get(), certificate) == 1);
  char* data = nullptr;
  const long size = BIO_get_mem_data(memory.get(), &data);
  return {data, static_cast<size_t>(size)};
}

// A JKS file is a header that counts its entries, the entries, and a digest with its password.
std::string with_java_entry(const std::string& store, X509* authority) {
  using namespace std::string_literals;
  constexpr size_t header_bytes = 12;
  constexpr size_t digest_bytes = 20;
  const std::string magic = "\xFE\xED\xFE\xED\0\0\0\2"s;
  size_t count = 0;
  std::string entries;
  const auto add = [&](X509* certificate) {
    entries += big_endian(2, 4) + sized_field(sys::format("hutch-{}", count++), 2) + big_endian(0, 8) +
               sized_field("X.509", 2) + sized_field(written(certificate, ::i2d_X509_bio));
  };
  if (store.starts_with(magic) && store.size() >= header_bytes + digest_bytes) {
    bool ignored = false;
    count = HeaderFields(store.substr(magic.size(), 4), ignored).number(4);
    entries = store.substr(header_bytes, store.size() - header_bytes - digest_bytes);
  } else {
    const MemoryIo bundle(::BIO_new_mem_buf(store.data(), static_cast<int>(store.size())));
    while (const Certificate next{::PEM_read_bio_X509(bundle.get(), nullptr, nullptr, nullptr)}) add(next.get());
    ::ERR_clear_error();
  }
  add(authority);
  const std::string body = magic + big_endian(count, 4) + entries;
  const std::string digested = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite"s + body;
  std::array<unsigned char, digest_bytes> digest{};
  need(::EVP_Digest(digested.data(), digested.size(), digest.data(), nullptr, ::EVP_sha1(), nullptr) == 1);
  return body + std::string(digest.begin(), digest.end());
}

// Routes are judged in HTTP/1.1, so a client that prefers HTTP/2 is told to use that.
int choose_protocol(SSL* /*session*/, const unsigned char** chosen, unsigned char* size, const unsigned char* offered,
                    unsigned offered_size, void* /*unused*/) {
  bool ignored = false;
  for (HeaderFields names({reinterpret_cast<const char*>(offered), offered_size}, ignored); !names.empty();) {
    const std::string_view name = names.sized(1);
    if (name != "http/1.1") continue;
    *chosen = bytes_of(name);
    *size = name.size();
    return SSL_TLSEXT_ERR_OK;
  }
  return SSL_TLSEXT_ERR_NOACK;
}

}  // namespace

Authority::Authority(ipc::Authority& order) : names_(order.names), key_(make_key()) {
  std::string constraints = "critical,excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::";
  for (const auto& name : std::set(names_.begin(), names_.end())) constraints += ",permitted;DNS:" + name;
  Extensions extensions{{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                        {NID_key_usage, "critical,keyCertSign"},
                        {NID_subject_key_identifier, "hash"}};
  if (!order.is_for_registries) extensions.emplace_back(NID_name_constraints, constraints);
  root_ = certify(key_.get(), "run", extensions, nullptr, key_.get());
  if (!names_.empty()) named_ = make_identity(names_);
  if (!order.is_for_registries) key_.reset();

  for (auto& [target, is_for_java, content] : order.stores) {
    content = is_for_java ? with_java_entry(content, root_.get())
                          : content + (content.empty() || content.ends_with('\n') ? "" : "\n") +
                                written(root_.get(), ::PEM_write_bio_X509);
  }
}

http::asio::ssl::context* Authority::named_identity(const std::string& host) {
  return sys::contains(names_, host) ? &*named_ : nullptr;
}

http::asio::ssl::context* Authority::new_identity(const std::string& host) {
  if (!key_) return nullptr;
  if (others_.contains(host)) return &others_.at(host);
  // A client of the host's loopback may have dialled any of its names.
  const bool is_local = plan::Endpoint{.host = host}.is_localhost();
  return &others_.emplace(host, make_identity(is_local ? Strings{"localhost", "127.0.0.1", "::1"} : Strings{host}))
              .first->second;
}

http::asio::ssl::context Authority::make_identity(const Strings& hosts) const {
  Strings names;
  for (const auto& host : std::set(hosts.begin(), hosts.end()))
    names.push_back((sys::Address::parse(host) ? "IP:" : "DNS:") + host);
  const PrivateKey key = make_key();
  const Certificate leaf = certify(key.get(), "gateway",
                                   {{NID_basic_constraints, "critical,CA:FALSE"},
                                    {NID_key_usage, "critical,digitalSignature"},
                                    {NID_ext_key_usage, "serverAuth"},
                                    {NID_authority_key_identifier, "keyid"},
                                    {NID_subject_alt_name, sys::join(names, ",")}},
                                   root_.get(), key_.get());
  http::asio::ssl::context identity(http::asio::ssl::context::tls_server);
  SSL_CTX* const handle = identity.native_handle();
  SSL_CTX_set_min_proto_version(handle, TLS1_2_VERSION);
  need(::SSL_CTX_use_certificate(handle, leaf.get()) == 1 && ::SSL_CTX_use_PrivateKey(handle, key.get()) == 1);
  ::SSL_CTX_set_alpn_select_cb(handle, choose_protocol, nullptr);
  return identity;
}

}  // namespace hutch::gateway
