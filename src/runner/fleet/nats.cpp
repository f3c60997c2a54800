#include "runner/fleet/nats.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>

#include <algorithm>

#include "http/base64.h"
#include "http/dial.h"
#include "plan/names.h"
#include "plan/packages.h"
#include "rules/host_rules.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::runner {
namespace {

// A cluster drops requests while it chooses a leader, and has other servers to ask. A lone server is worth waiting for.
constexpr Milliseconds broker_patience{3000};
constexpr Milliseconds lone_broker_patience{10'000};
constexpr size_t max_nats_message_bytes = 72 * sys::mebibyte;

[[noreturn]] void lose_broker(const std::string& why = "") {
  throw sys::Error("the connection to the broker is lost" + (why.empty() ? "" : ": " + why), EAGAIN);
}

std::string from_base32(std::string_view text) {
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char c : text) {
    bits = (bits << 5) | (std::string_view("ABCDEFGHIJKLMNOPQRSTUVWXYZ234567").find(c) & 31);
    count += 5;
    if (count >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

// A credentials file has a token and the seed of its Ed25519 key, each between two lines of dashes.
void add_credentials(const std::string& file, const std::string& nonce, boost::json::object& greeting) {
  const Strings lines = sys::split(sys::read_file(file), '\n');
  Strings parts;
  for (size_t i = 0; i + 1 < lines.size(); ++i) {
    if (lines[i].find("--BEGIN ") != std::string::npos) parts.emplace_back(sys::trim(lines[i + 1]));
  }
  constexpr size_t seed_bytes = 32;
  const std::string seed = parts.size() == 2 ? from_base32(parts[1]) : "";
  if (seed.size() != seed_bytes + 4)
    throw sys::Error(file + " has no user token and seed; make it with `nsc generate creds`");
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(
      ::EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, reinterpret_cast<const unsigned char*>(&seed[2]),
                                     seed_bytes),
      ::EVP_PKEY_free);
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> signer(::EVP_MD_CTX_new(), ::EVP_MD_CTX_free);
  std::string signature(64, '\0');
  size_t size = signature.size();
  if (::EVP_DigestSignInit(signer.get(), nullptr, nullptr, nullptr, key.get()) != 1 ||
      ::EVP_DigestSign(signer.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                       reinterpret_cast<const unsigned char*>(nonce.data()), nonce.size()) != 1)
    throw sys::Error("cannot sign with the key in " + file);
  greeting["jwt"] = parts[0];
  greeting["sig"] = http::to_base64_url(signature);
}

}  // namespace

Nats::Nats(const ipc::BrokerOptions& options)
    : inbox_("_INBOX." + plan::generate_name("") + plan::generate_name("") + ".") {
  Strings urls = sys::split(options.url, ',');
  if (urls.empty()) throw sys::Error("--nats names no server; write nats://HOST");
  std::ranges::rotate(urls, urls.begin() + sys::now_nanoseconds() / 1000 % std::ssize(urls));
  for (const auto& url : urls) {
    try {
      connect(std::string(sys::trim(url)), options);
      return;
    } catch (const sys::Error& error) {
      if (&url != &urls.back()) continue;
      // Without a password.
      throw sys::Error(
          sys::format("cannot connect to the broker at {}: {}", url.substr(url.rfind('@') + 1), error.what()));
    }
  }
}

void Nats::connect(const std::string& url, const ipc::BrokerOptions& options) {
  const size_t start = url.find("://") == std::string::npos ? 0 : url.find("://") + 3;
  const size_t host_start = std::max(start, url.rfind('@') + 1);
  auto place = rules::split_host_port(url.substr(host_start, url.find('/', host_start) - host_start));
  if (!place || !sys::is_one_of(sys::lowercase(url.substr(0, start)), {"", "nats://", "tls://"}))
    throw sys::Error("expected nats://HOST[:PORT] or tls://HOST[:PORT]");
  place->host = rules::without_brackets(place->host);
  tls_.reset();
  input_.clear();
  info_.clear();
  const Milliseconds patience = options.url.find(',') == std::string::npos ? lone_broker_patience : broker_patience;
  socket_ = http::dial(place->host, place->port == 0 ? 4222 : place->port, patience);
  const std::string first = read_line(patience);
  boost::system::error_code error;
  const boost::json::value said = boost::json::parse(first.starts_with("INFO ") ? first.substr(5) : "", error);
  if (!said.is_object()) throw sys::Error("it is not a NATS server");
  info_ = said.get_object();
  input_.clear();
  if (info_["tls_required"] == true || sys::lowercase(url).starts_with("tls://") || !options.ca_file.empty() ||
      !options.key_file.empty())
    start_tls(place->host, options);

  boost::json::object greeting{{"verbose", false}, {"headers", true}, {"no_responders", true}, {"name", "hutch"}};
  if (host_start > start) {
    const std::string login = url.substr(start, host_start - start - 1);
    const size_t colon = login.find(':');
    greeting[colon == std::string::npos ? "auth_token" : "user"] = plan::percent_decoded(login.substr(0, colon));
    if (colon != std::string::npos) greeting["pass"] = plan::percent_decoded(login.substr(colon + 1));
  }
  if (!options.credentials_file.empty()) {
    add_credentials(options.credentials_file,
                    info_["nonce"].is_string() ? std::string(info_["nonce"].get_string()) : "", greeting);
  }
  send(sys::format("CONNECT {}\r\nSUB {}* 1\r\nPING\r\n", boost::json::serialize(greeting), inbox_));
  next(broker_patience);
}

void Nats::start_tls(const std::string& host, const ipc::BrokerOptions& options) {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> trust(::SSL_CTX_new(::TLS_client_method()), ::SSL_CTX_free);
  if ((options.ca_file.empty() ? ::SSL_CTX_set_default_verify_paths(trust.get())
                               : ::SSL_CTX_load_verify_file(trust.get(), options.ca_file.c_str())) != 1)
    throw sys::Error("--nats-ca holds no certificate in PEM");
  if (!options.key_file.empty() &&
      (::SSL_CTX_use_certificate_chain_file(trust.get(), options.certificate_file.c_str()) != 1 ||
       ::SSL_CTX_use_PrivateKey_file(trust.get(), options.key_file.c_str(), SSL_FILETYPE_PEM) != 1))
    throw sys::Error("--nats-cert and --nats-key are not a certificate and its key in PEM");
  SSL_CTX_set_min_proto_version(trust.get(), TLS1_2_VERSION);
  ::SSL_CTX_set_verify(trust.get(), SSL_VERIFY_PEER, nullptr);
  tls_.reset(::SSL_new(trust.get()));
  SSL* const session = tls_.get();
  SSL_clear_mode(session, SSL_MODE_AUTO_RETRY);  // A session ticket must not make a read wait.
  const bool is_named =
      sys::Address::parse(host)
          ? ::X509_VERIFY_PARAM_set1_ip_asc(::SSL_get0_param(session), host.c_str()) == 1
          : ::SSL_set1_host(session, host.c_str()) == 1 && SSL_set_tlsext_host_name(session, host.c_str()) == 1;
  if (is_named && ::SSL_set_fd(session, socket_.get()) == 1 && ::SSL_connect(session) == 1) return;
  const long verdict = ::SSL_get_verify_result(session);
  throw sys::Error(verdict == X509_V_OK ? "the TLS handshake failed"
                                        : sys::format("{}; for a private authority, add --nats-ca",
                                                      ::X509_verify_cert_error_string(verdict)));
}

void Nats::send(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = tls_ ? ::SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size()))
                              : sys::attempt(::send, socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent <= 0) lose_broker();
    bytes.remove_prefix(sent);
  }
}

void Nats::fill(Milliseconds patience) {
  if (input_.size() > max_nats_message_bytes) lose_broker("a message is too long");
  if (!info_.empty() && !info_.contains("cluster")) patience = std::max(patience, lone_broker_patience);
  if (!(tls_ && ::SSL_pending(tls_.get()) > 0) && !sys::wait_readable(socket_.get(), patience))
    lose_broker("it does not answer");
  std::array<char, 32768> block;
  ::ERR_clear_error();
  const ssize_t size = tls_ ? ::SSL_read(tls_.get(), block.data(), block.size())
                            : sys::attempt(::recv, socket_.get(), block.data(), block.size(), 0);
  if (size <= 0 && !(tls_ && ::SSL_get_error(tls_.get(), static_cast<int>(size)) == SSL_ERROR_WANT_READ)) lose_broker();
  input_.append(block.data(), std::max<ssize_t>(size, 0));
  last_heard_ = Clock::now();
}

std::string Nats::read_line(Milliseconds patience) {
  while (input_.find("\r\n") == std::string::npos) fill(patience);
  std::string line = input_.substr(0, input_.find("\r\n"));
  input_.erase(0, line.size() + 2);
  return line;
}

std::optional<NatsMessage> Nats::next(Milliseconds patience) {
  for (;;) {
    const std::string line = read_line(patience);
    if (line == "PONG") return std::nullopt;
    if (line == "PING") send("PONG\r\n");
    if (line.starts_with("-ERR")) throw sys::Error("the broker says:" + line.substr(4, 300));
    // MSG SUBJECT ID [REPLY] SIZE, or HMSG with the size of the headers before that.
    const Strings words = sys::split(line, ' ');
    const size_t least_words = line.starts_with("HMSG ") ? 5 : 4;
    if (!(line.starts_with("MSG ") || least_words == 5) || words.size() < least_words) continue;
    const size_t size = sys::parse_number<uint32_t>(words.back()).value_or(0);
    const size_t head =
        least_words == 5 ? std::min<size_t>(size, sys::parse_number<uint32_t>(words.end()[-2]).value_or(0)) : 0;
    while (input_.size() < size + 2) fill(broker_patience);
    NatsMessage message{words[1], words.size() > least_words ? words[3] : "", input_.substr(head, size - head)};
    if (constexpr std::string_view version = "NATS/1.0 "; head > version.size() && input_.starts_with(version))
      message.status = sys::parse_number<int>(input_.substr(version.size(), 3)).value_or(0);
    input_.erase(0, size + 2);
    return message;
  }
}

void Nats::converse(const std::string& subject, std::string_view data, const Headers& headers, Milliseconds patience,
                    const std::function<bool(NatsMessage&)>& each) {
  const std::string inbox = inbox_ + std::to_string(++requests_);
  std::string head = "NATS/1.0\r\n";
  for (const auto& [name, value] : headers) head += sys::format("{}: {}\r\n", name, value);
  send(headers.empty() ? sys::format("PUB {} {} {}\r\n{}\r\n", subject, inbox, data.size(), data)
                       : sys::format("HPUB {} {} {} {}\r\n{}\r\n{}\r\n", subject, inbox, head.size() + 2,
                                     head.size() + 2 + data.size(), head, data));
  for (;;) {
    // What a consumer delivers has the subject that it was published under.
    auto message = next(patience);
    if (message && (message->subject == inbox || !message->subject.starts_with(inbox_)) && !each(*message)) return;
  }
}

NatsMessage Nats::request(const std::string& subject, std::string_view data, const Headers& headers) {
  NatsMessage answer;
  converse(subject, data, headers, broker_patience, [&](NatsMessage& message) {
    answer = std::move(message);
    return !answer.subject.starts_with(inbox_);
  });
  if (answer.status == 503) throw sys::Error("nothing at the broker answers to " + subject, EAGAIN);
  return answer;
}

void Nats::check_connected() {
  if (Clock::now() - last_heard_ < std::chrono::seconds(5) && !sys::wait_readable(socket_.get(), Milliseconds(0)))
    return;
  send("PING\r\n");
  while (next(broker_patience)) {
  }
}

}  // namespace hutch::runner
