#include "gateway/credentials/cloud_keys.h"

#include <algorithm>
#include <ctime>

#include "gateway/credentials/google_tokens.h"
#include "gateway/proxy/upstream.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

constexpr int64_t cloud_margin_seconds = 300;  // Also the life of keys that state none.
constexpr int64_t cloud_doubt_seconds = 30;

struct FetchedKeys {
  CloudKeys keys;
  std::optional<int64_t> end;
};

// As in 2025-06-01T12:00:00.5+02:00.
std::optional<int64_t> aws_expiry_in(const std::string& text) {
  std::tm parts{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return std::nullopt;
  std::tm zone{};
  ::strptime(rest + std::strspn(rest, ".0123456789"), "%z", &zone);
  return ::timegm(&parts) - zone.tm_gmtoff;
}

// In the form of a credential_process, or of STS's answer.
FetchedKeys aws_keys_in(const json::object& whole) {
  const json::object found = whole.contains("Credentials") ? object_at(whole, "Credentials") : whole;
  FetchedKeys fetched{
      {{text_at(found, "AccessKeyId"), text_at(found, "SecretAccessKey"), text_at(found, "SessionToken")}, ""},
      aws_expiry_in(text_at(found, "Expiration"))};
  if (fetched.keys.id.empty() || fetched.keys.secret.empty())
    throw NoCloudKeys("its source gave no JSON with AccessKeyId and SecretAccessKey");
  return fetched;
}

Task<FetchedKeys> google_keys_from(Context& context, Vault& vault, uint32_t index, json::object credentials) {
  FetchedKeys fetched;
  fetched.keys.quota_project = text_at(credentials, "quota_project_id");
  fetched.keys.token = text_at(credentials, "access_token");
  if (text_at(credentials, "type").empty()) {
    if (fetched.keys.token.empty()) throw NoCloudKeys("gcloud gave no token");
    co_return fetched;
  }
  const int64_t now = std::time(nullptr);
  UpstreamCall call{.place = {std::string(google_token_host), 443}, .target = "/token"};
  try {
    call.body = google_token_request(credentials, now);
  } catch (const sys::Error& error) {
    throw NoCloudKeys(error.what());
  }
  call.fields.set(beast::field::content_type, "application/x-www-form-urlencoded");
  const LoggedConnection logged(context.connections, Via::relay, call.place.host, call.place.port);
  logged.count_use("relay " + context.plan.relays.at(index).name);
  const sys::Path systems_authorities;
  const UpstreamAnswer answer = co_await fetch(context, logged, vault.trust(systems_authorities), std::move(call));
  if (answer.status == 400 || answer.status == 401 || answer.status == 403)
    throw NoCloudKeys("Google has ended the login");
  const json::object body = object_in(answer.body);
  fetched.keys.token = text_at(body, "access_token");
  if (answer.status != 200 || fetched.keys.token.empty())
    throw sys::Error(sys::format("{} gave no token (status {})", google_token_host, answer.status));
  if (const json::value* life = body.if_contains("expires_in"); life != nullptr && life->is_int64())
    fetched.end = now + std::clamp<int64_t>(life->get_int64(), 0, 86400);
  co_return fetched;
}

// Wakes those who wait, however the fetch ends.
class KeysUnderWay {
 public:
  KeysUnderWay(std::unique_ptr<asio::steady_timer>& arrival, asio::io_context& io) : arrival_(arrival) {
    arrival_ = std::make_unique<asio::steady_timer>(io, Clock::time_point::max());
  }
  KeysUnderWay(const KeysUnderWay&) = delete;
  KeysUnderWay& operator=(const KeysUnderWay&) = delete;
  ~KeysUnderWay() { arrival_.reset(); }

 private:
  std::unique_ptr<asio::steady_timer>& arrival_;
};

}  // namespace

CloudKeyring& CloudKeyring::of(Context& context) {
  return asio::use_service<CloudKeyring>(static_cast<asio::execution_context&>(context.io));
}

CloudKeyring::Kept& CloudKeyring::kept_for(const Context& context, uint32_t relay) {
  const auto& relays = context.plan.relays;
  const plan::Relay& own = relays.at(relay);
  const auto first = std::ranges::find_if(relays, [&](const plan::Relay& other) {
    return &other == &own || (!own.secret.is_given && other.secret == own.secret && other.origin == own.origin &&
                              other.cloud.kind == own.cloud.kind && other.leads_to_model && own.leads_to_model);
  });
  return kept_[first - relays.begin()];
}

Task<> CloudKeyring::fetch_into(Kept& kept, Context& context, Vault& vault, uint32_t relay,
                                std::optional<CloudKeys> rejected) {
  kept.until = 0;
  std::string text;
  try {
    vault.forget_secret(relay);
    text = co_await vault.secret(relay);
  } catch (const sys::Error& error) {
    throw NoCloudKeys(error.what());
  }
  json::object found = object_in(text);
  const plan::Relay& planned = context.plan.relays.at(relay);
  FetchedKeys fetched;
  if (planned.cloud.kind == plan::Relay::Cloud::Kind::aws) {
    fetched = aws_keys_in(found);
  } else {
    fetched = co_await google_keys_from(context, vault, relay, std::move(found));
  }
  const CloudKeys& keys = fetched.keys;
  const int64_t now = std::time(nullptr);
  if (!sys::is_plain_text(keys.id + keys.secret + keys.token + keys.quota_project))
    throw NoCloudKeys("its credentials are not plain text");
  if (fetched.end && *fetched.end <= now) throw NoCloudKeys("its credentials have expired");
  if (keys == rejected) throw NoCloudKeys(planned.host + " doesn't take its credentials");
  kept.keys = keys;
  kept.since = now;
  kept.until = fetched.end
                   ? std::max(*fetched.end - cloud_margin_seconds, std::min(now + cloud_doubt_seconds, *fetched.end))
                   : now + cloud_margin_seconds;
  if (planned.secret.is_given) kept.until = 0;  // The runner may set others at any time.
}

Task<> CloudKeyring::fetch_or_renew(Kept& kept, Context& context, Vault& vault, uint32_t relay,
                                    std::optional<CloudKeys> rejected) {
  const plan::Relay& planned = context.plan.relays.at(relay);
  const auto renewal = std::ranges::find(planned.extras, plan::Relay::Extra::Kind::renewal, &plan::Relay::Extra::kind);
  try {
    co_await fetch_into(kept, context, vault, relay, rejected);
    co_return;
  } catch (const NoCloudKeys&) {
    if (renewal == planned.extras.end() || std::time(nullptr) < kept.next_renewal) throw;
  }
  context.connections.warn(sys::format("relay {} needs a new login, so hutch runs {} outside", planned.name,
                                       plan::describe_source(renewal->secret)));
  std::string failure;
  try {
    co_await vault.run(Vault::Kind::secret, relay, renewal->header);
  } catch (const sys::Error& error) {
    failure = error.what();
  }
  // It may open a browser, which a command must not be able to do over and over.
  kept.next_renewal = std::time(nullptr) + 60;
  if (!failure.empty()) throw NoCloudKeys(failure);
  co_await fetch_into(kept, context, vault, relay, rejected);
}

Task<CloudKeys> CloudKeyring::get(Context& context, Vault& vault, uint32_t relay, std::optional<CloudKeys> rejected) {
  Kept& kept = kept_for(context, relay);
  while (kept.arrival) {
    ErrorCode ended;
    co_await kept.arrival->async_wait(into(ended));
    if (kept.failure) std::rethrow_exception(kept.failure);
  }
  if (std::time(nullptr) < kept.until && kept.keys != rejected) co_return kept.keys;
  const KeysUnderWay under_way(kept.arrival, context.io);
  try {
    co_await fetch_or_renew(kept, context, vault, relay, std::move(rejected));
  } catch (const std::exception&) {
    kept.failure = std::current_exception();
    throw;
  }
  kept.failure = nullptr;
  co_return kept.keys;
}

void CloudKeyring::doubt(const Context& context, uint32_t relay) {
  Kept& kept = kept_for(context, relay);
  kept.until = std::min(kept.until, kept.since + cloud_doubt_seconds);
}

}  // namespace hutch::gateway
