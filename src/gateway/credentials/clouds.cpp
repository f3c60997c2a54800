#include "gateway/credentials/clouds.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "gateway/credentials/aws_rules.h"
#include "gateway/credentials/cloud_keys.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

constexpr size_t max_aws_body_bytes = size_t{32} << 20;
constexpr size_t max_waiting_bytes = size_t{256} << 20;

// Not all headers, since proxies on the way change some.
bool is_signed_header(const std::string& name) {
  return sys::is_one_of(name, {"host", "content-type", "content-md5", "content-encoding"}) ||
         (name.starts_with("x-amz") && name != "x-amzn-trace-id");
}

void add_signed_headers(const beast::fields& fields, NamedValues& headers) {
  for (const auto& field : fields) {
    std::string name = sys::lowercase(field.name_string());
    if (is_signed_header(name)) headers.emplace_back(std::move(name), field.value());
  }
}

std::string aws_time_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 20> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y%m%dT%H%M%SZ", ::gmtime_r(&now, &parts))};
}

// S3 quotes a request whose signature it doesn't take, also in this form.
std::string in_spaced_hex(std::string_view text) {
  Strings bytes;
  for (const char c : text) bytes.push_back(sys::format("{:02x}", static_cast<unsigned char>(c)));
  return sys::join(bytes, " ");
}

// One request.
class CloudLoan {
 public:
  CloudLoan(Context& context, Vault& vault, Forwarder& connection, Forwarder::Request& request, uint32_t index)
      : context_(context),
        vault_(vault),
        connection_(connection),
        request_(request),
        index_(index),
        relay_(context.plan.relays.at(index)),
        keyring_(CloudKeyring::of(context)) {}
  CloudLoan(const CloudLoan&) = delete;
  CloudLoan& operator=(const CloudLoan&) = delete;
  ~CloudLoan() { keyring_.held_bytes -= held_bytes_; }

  Task<bool> serve(Target target, Destination destination) {
    if (is_aws()) {
      co_await judge_aws_request(target);
    } else {
      check_no_credential_in(target, request_.get());
      // With this, the command could send its request to be counted in a stranger's project.
      request_.get().erase("x-goog-user-project");
      sent_target_ = target.path + target.query;
    }
    std::string problem;
    try {
      co_return co_await exchange(destination);
    } catch (const NoCloudKeys& error) {
      problem = sys::format("relay {} has no valid credentials: {}; {}", relay_.name, error.what(), relay_.cloud.fix);
    }
    context_.connections.warn(problem);
    connection_.disconnect();
    // Agents take a 401 or a 403 from a cloud for a reason to look for credentials, and try again for minutes.
    throw http::BadMessage(400, problem);
  }

 private:
  [[nodiscard]] bool is_aws() const { return relay_.cloud.kind == plan::Relay::Cloud::Kind::aws; }
  [[nodiscard]] bool is_s3() const { return relay_.cloud.service == "s3"; }

  Task<std::string_view> read_body() {
    const uint64_t size = request_.is_done() ? 0 : request_.content_length().value_or(max_aws_body_bytes);
    if (size > max_aws_body_bytes)
      throw http::BadMessage(413, "the body is over the limit of " + sys::size_text(max_aws_body_bytes));
    if (keyring_.held_bytes + size > max_waiting_bytes) {
      throw http::BadMessage(
          503, sys::format("over {} of requests are being signed; try again", sys::size_text(max_waiting_bytes)));
    }
    held_bytes_ = size;
    keyring_.held_bytes += size;
    co_return co_await connection_.read_whole(request_, max_aws_body_bytes);
  }

  // S3 checks the body against this itself, so that a body of any size can stream.
  [[nodiscard]] std::string s3_payload_hash() const {
    std::string stated = request_.get()["x-amz-content-sha256"];
    const bool is_hash = stated.size() == 64 && stated.find_first_not_of("0123456789abcdef") == std::string::npos;
    if (is_hash || stated == "STREAMING-UNSIGNED-PAYLOAD-TRAILER") return stated;
    if (stated.empty() || stated == "UNSIGNED-PAYLOAD") return "UNSIGNED-PAYLOAD";
    throw http::BadMessage(400,
                           "a body in signed chunks can't be signed again; turn off chunked encoding in the client");
  }

  Task<> judge_aws_request(const Target& target) {
    auto& header = request_.get();
    const std::string_view asked = header.target();
    // To S3, a//b and a/./b are other objects than a/b.
    const auto slashes = std::ranges::count(asked.substr(0, asked.find('?')), '/') +
                         (relay_.intercepts ? 0 : std::ranges::count(relay_.base_path, '/'));
    if (is_s3() && slashes != std::ranges::count(target.path, '/'))
      throw http::BadMessage(400, "a key with an empty part, or with . or .. as a part, can't be judged; rename it");
    auto query = parse_form(std::string_view(target.query).substr(target.query.empty() ? 0 : 1));
    if (!query) throw http::BadMessage(400, "the request's query has a broken escape");
    judged_.method = header.method_string();
    judged_.path = is_s3() ? canonical_s3_path(target.path) : target.path;
    judged_.query = std::move(*query);
    sent_target_ = judged_.path + (judged_.query.empty() ? "" : "?" + canonical_query(judged_.query));

    std::string_view body;
    if (!is_s3()) body = co_await read_body();
    payload_hash_ = is_s3() ? s3_payload_hash() : sha256_in_hex(body);
    for (const char* name : {"x-amz-date", "x-amz-security-token", "x-amz-content-sha256", "x-amz-s3session-token",
                             "x-amz-region-set", "upgrade"})
      header.erase(name);
    AwsRequest whole = judged_;
    add_signed_headers(header, whole.headers);
    if (auto reason = judge_for_aws(whole, body, relay_)) throw Refused({.reason = std::move(*reason)});
  }

  void sign(Additions& added, const CloudKeys& keys) const {
    const AwsScope scope{relay_.cloud.service, relay_.cloud.region, aws_time_now()};
    added.fields.set("x-amz-date", scope.time);
    added.fields.set("x-amz-content-sha256", payload_hash_);
    if (!keys.token.empty()) added.fields.set("x-amz-security-token", keys.token);
    AwsRequest whole = judged_;
    add_signed_headers(request_.get(), whole.headers);
    std::erase_if(whole.headers, [](const auto& header) { return header.first == "host"; });
    add_signed_headers(added.fields, whole.headers);
    added.fields.set(beast::field::authorization, aws_authorization(whole, payload_hash_, scope, keys));
    added.secrets.insert(added.secrets.end(), {keys.id, keys.secret});
    if (is_s3()) added.secrets.push_back(in_spaced_hex(keys.token));
  }

  static bool rejects_keys(const beast::response_header<>& answer) {
    const std::string_view type = answer["x-amzn-errortype"];
    return answer.result() == beast::status::unauthorized || type.starts_with("ExpiredToken") ||
           type.starts_with("UnrecognizedClient");
  }

  // An object of S3's and a stream of events have checksums, and echo nothing. They pass as they are, and at once.
  [[nodiscard]] bool may_echo(const beast::response_header<>& answer) const {
    return !is_aws() || answer.result_int() / 100 != 2 ||
           (!is_s3() && answer[beast::field::content_type] != "application/vnd.amazon.eventstream");
  }

  Task<bool> exchange(Destination destination) {
    std::optional<CloudKeys> rejected;
    for (;;) {
      const CloudKeys keys = co_await keyring_.get(context_, vault_, index_, rejected);
      const std::optional<std::string> no_secret;
      Additions added = co_await additions_for(vault_, index_, relay_, no_secret, request_.get());
      added.secrets.push_back(keys.token);
      // Only S3 needs the ranges that this takes out.
      if (!is_s3()) connection_.withhold(request_, {});
      request_.get().set(beast::field::accept_encoding, "identity");
      if (is_aws()) {
        sign(added, keys);
      } else {
        added.fields.set(beast::field::authorization, "Bearer " + keys.token);
        if (!keys.quota_project.empty()) added.fields.set("x-goog-user-project", keys.quota_project);
      }
      co_await connection_.connect(destination, relay_.tls ? &vault_.trust(relay_.ca_file) : nullptr);
      connection_.logged().count_use("relay " + relay_.name);
      const bool may_repeat = !rejected && request_.is_done();
      const auto response = co_await connection_.ask(request_, sent_target_, std::move(added.fields));
      const auto& answer = response->get();
      if (rejects_keys(answer) && may_repeat) {
        rejected = keys;
        connection_.disconnect();
        continue;
      }
      if (answer.result_int() / 100 == 4 && answer.result_int() <= 403) keyring_.doubt(context_, index_);
      if (may_echo(answer)) connection_.withhold(request_, added.secrets);
      co_return co_await connection_.pass_response(request_, *response);
    }
  }

  Context& context_;
  Vault& vault_;
  Forwarder& connection_;
  Forwarder::Request& request_;
  uint32_t index_;
  const plan::Relay& relay_;
  CloudKeyring& keyring_;
  size_t held_bytes_ = 0;
  std::string sent_target_;
  AwsRequest judged_;  // Without its headers.
  std::string payload_hash_;
};

}  // namespace

Task<bool> lend_cloud_credentials(Context& context, Vault& vault, Forwarder& connection, Forwarder::Request& request,
                                  uint32_t relay, Target target, Destination destination) {
  CloudLoan loan(context, vault, connection, request, relay);
  co_return co_await loan.serve(std::move(target), std::move(destination));
}

Task<std::optional<UpstreamAnswer>> answer_with_google_stand_in(Forwarder& connection, Forwarder::Request& request) {
  const std::string_view body = co_await connection.read_whole(request, 65536);
  // Those of `hutch login` are longer, and another relay's to answer.
  if (!sys::contains(sys::split(body, '&'), sys::format("refresh_token={}", plan::secret_stand_in)))
    co_return std::nullopt;
  UpstreamAnswer answer;
  answer.body =
      sys::format(R"({{"access_token": "{}", "token_type": "Bearer", "expires_in": 3600}})", plan::secret_stand_in);
  co_return answer;
}

}  // namespace hutch::gateway
