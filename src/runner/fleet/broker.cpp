#include "runner/fleet/broker.h"

#include "http/base64.h"
#include "runner/api/fields.h"
#include "runner/background.h"
#include "sys/error.h"

namespace hutch::runner {
namespace {

constexpr int64_t in_nanoseconds(std::chrono::nanoseconds time) { return time.count(); }

struct WantedStream {
  boost::json::object config;
  int64_t share;  // Together they are half of the account's.
};

// The key-value and object stores are streams of these shapes, so NATS's own tools read them.
std::vector<WantedStream> wanted_streams() {
  const int64_t week = in_nanoseconds(std::chrono::days(7));
  const auto bucket = [](const std::string& name, int64_t age) {
    return boost::json::object{{"name", "KV_" + name}, {"subjects", json_of(Strings{"$KV." + name + ".>"})},
                               {"max_age", age},       {"max_msgs_per_subject", 1},
                               {"discard", "new"},     {"allow_rollup_hdrs", true},
                               {"allow_direct", true}, {"deny_delete", true}};
  };
  const auto objects = [](const std::string& name, int64_t age) {
    return boost::json::object{{"name", "OBJ_" + name},
                               {"subjects", json_of(Strings{"$O." + name + ".C.>", "$O." + name + ".M.>"})},
                               {"max_age", age},
                               {"discard", "new"},
                               {"allow_rollup_hdrs", true},
                               {"allow_direct", true}};
  };
  const auto queue = [](const char* name, const char* subject) {
    return boost::json::object{{"name", name}, {"subjects", json_of(Strings{subject})}, {"retention", "workqueue"}};
  };
  const boost::json::object events{
      {"name", event_stream}, {"subjects", json_of(Strings{"hutch.events.>"})}, {"max_age", week}};
  return {{queue(job_stream, job_subject), 1},
          {queue(labelled_job_stream, "hutch.jobs.*"), 1},
          {bucket(runner_bucket, in_nanoseconds(std::chrono::minutes(2))), 1},
          {bucket(job_bucket, week), 3},
          {bucket(snapshot_bucket, 0), 1},
          {events, 8},
          {objects(patch_bucket, week), 8},
          {objects(snapshot_bucket, 0), 9}};
}

// Of the account's limits, those for a stream with that many replicas.
Fields limits_for(const Fields& account, uint64_t replicas) {
  const std::string tier = sys::format("R{}", replicas);
  return (account.part("tiers").has(tier) ? account.part("tiers").part(tier) : account).part("limits");
}

// A limit that is not set is negative or 0.
int64_t limit_or(const Fields& limits, std::string_view name, int64_t fallback) {
  const auto* value = limits.has(name) ? limits.members().at(name).if_int64() : nullptr;
  return value != nullptr && *value > 0 ? *value : fallback;
}

// JetStream's own numbers.
constexpr int64_t wrong_last_sequence = 10071;
constexpr int64_t not_enabled_for_account = 10039;
constexpr int64_t no_storage_to_reserve = 10047;
constexpr int64_t message_not_stored = 10077;

boost::json::object answer_in(const NatsMessage& message) {
  boost::system::error_code error;
  const boost::json::value answer = boost::json::parse(message.data, error);
  if (!answer.is_object())
    throw sys::Error("the broker's answer is not JetStream's; is another service on hutch's subjects?");
  return answer.get_object();
}

[[noreturn]] void refuse_as_broker(const Fields& error, const std::string& action) {
  const std::string why = sys::format("the broker refuses {}: {}", action, error.text("description"));
  if (error.number("err_code", 0) == no_storage_to_reserve)
    throw sys::Error(why + "; give the account more storage", ENOSPC);
  if (error.number("err_code", 0) == message_not_stored && error.text("description").starts_with("maximum bytes"))
    throw sys::Error(why + "; raise that stream's limit with: nats stream edit --max-bytes", ENOSPC);
  const bool may_pass = error.number("code", 0) == 503 && error.number("err_code", 0) != not_enabled_for_account;
  throw sys::Error(why, may_pass ? EAGAIN : 0);
}

std::optional<Delivery> stored_message(const std::optional<boost::json::object>& answer) {
  if (!answer) return std::nullopt;
  const Fields message = Fields(*answer).part("message");
  return Delivery{.data = http::from_base64(message.text("data")),
                  .stream_seq = static_cast<uint64_t>(message.number("seq", 0, INT64_MAX))};
}

}  // namespace

size_t Broker::max_message_bytes() const { return Fields(nats_.info()).number("max_payload", 1 << 20); }

std::optional<boost::json::object> Broker::call(const std::string& name, const boost::json::value& request) {
  boost::json::object answer =
      answer_in(nats_.request("$JS.API." + name, request.is_null() ? "" : boost::json::serialize(request)));
  if (!answer.contains("error")) return answer;
  const Fields error = Fields(answer).part("error");
  if (error.number("code", 0) == 404) return std::nullopt;
  refuse_as_broker(error, name);
}

void Broker::create_stream(boost::json::object config, int64_t share, uint64_t replicas) {
  const std::string creation = "STREAM.CREATE." + Fields(config).text("name");
  config["num_replicas"] = replicas;
  const Fields limits = limits_for(Fields(call("INFO").value_or(boost::json::object())), replicas);
  if (!limits.flag("max_bytes_required")) {
    call(creation, config);
    return;
  }
  if (config.contains("retention")) config["discard"] = "new";  // A full queue must not drop its oldest job.
  const int64_t storage = limit_or(limits, "max_storage", int64_t{16} << 30) / static_cast<int64_t>(replicas);
  // The server reserves all of it, and may have less than the account is promised.
  for (int64_t bytes = std::min(storage / 64 * share, limit_or(limits, "storage_max_stream_bytes", INT64_MAX));;
       bytes /= 2) {
    config["max_bytes"] = bytes;
    try {
      call(creation, config);
      return;
    } catch (const sys::Error& error) {
      if (error.code() != ENOSPC || bytes < int64_t{2} << 20) throw;
    }
  }
}

Strings Broker::ensure_streams() {
  if (!Fields(nats_.info()).flag("jetstream") && !nats_.info().contains("cluster"))
    throw sys::Error("the broker has no JetStream; start nats-server with -js, and enable it for this account");
  const uint64_t replicas = replicas_ != 0 ? replicas_ : nats_.info().contains("cluster") ? 3 : 1;
  Strings remarks;
  for (const auto& [config, share] : wanted_streams()) {
    const std::string name(config.at("name").as_string());
    if (const auto known = call("STREAM.INFO." + name)) {
      if (static_cast<uint64_t>(Fields(*known).part("config").number("num_replicas", 1)) < replicas) {
        remarks.push_back(
            sys::format("the stream {0} has fewer than {1} replicas; to add some: nats stream edit {0} --replicas {1}",
                        name, replicas));
      }
      continue;
    }
    try {
      create_stream(config, share, replicas);
    } catch (const sys::Error& error) {
      if (replicas == 1 || error.code() == ENOSPC) throw;
      throw sys::Error(sys::format("{}; it needs {} servers, or a lower --nats-replicas", error.what(), replicas),
                       EAGAIN);
    }
  }
  return remarks;
}

bool Broker::publish(const std::string& subject, std::string_view data, const Nats::Headers& headers) {
  constexpr size_t header_room = 512;
  if (data.size() + header_room > max_message_bytes())
    throw sys::Error(sys::format("a message of {} bytes is over the broker's max_payload", data.size()));
  const Fields answer(answer_in(nats_.request(subject, data, headers)));
  if (!answer.has("error")) return true;
  if (answer.part("error").number("err_code", 0) == wrong_last_sequence) return false;
  refuse_as_broker(answer.part("error"), "a message to " + subject);
}

std::optional<Delivery> Broker::last_message(const std::string& stream, const std::string& subject) {
  return stored_message(call("STREAM.MSG.GET." + stream, boost::json::object{{"last_by_subj", subject}}));
}

std::optional<Delivery> Broker::next_message(const std::string& stream, uint64_t after) {
  return stored_message(
      call("STREAM.MSG.GET." + stream, boost::json::object{{"next_by_subj", ">"}, {"seq", after + 1}}));
}

Consumer Broker::follow(const std::string& stream, const std::string& subject, boost::json::object config) {
  config["filter_subject"] = subject;
  config["ack_policy"] = "none";
  config["inactive_threshold"] = in_nanoseconds(std::chrono::minutes(1));
  config["mem_storage"] = true;
  const auto made = call("CONSUMER.CREATE." + stream, {{"stream_name", stream}, {"config", config}});
  if (!made) throw sys::Error(sys::format("the stream {} is missing", stream), EAGAIN);
  return {stream, Fields(*made).text("name")};
}

size_t Broker::pull(const Consumer& consumer, size_t most, Milliseconds wait,
                    const std::function<void(const Delivery&)>& each) {
  boost::json::object request{{"batch", most}};
  wait.count() == 0 ? request["no_wait"] = true : request["expires"] = in_nanoseconds(wait);
  size_t count = 0;
  const auto take = [&](NatsMessage& message) {
    if (message.status == 404 || message.status == 408) return false;
    // $JS.ACK.STREAM.CONSUMER.DELIVERIES.SEQ and three more, in newer servers with two words before and one after.
    const Strings words = sys::split(message.reply, '.');
    if (message.status != 0 || words.size() < 9)
      throw sys::Error(sys::format("the broker can't deliver from {} just now", consumer.stream), EAGAIN);
    each({std::move(message.data), message.reply,
          sys::parse_number<uint64_t>(words[words.size() == 9 ? 5 : 7]).value_or(0)});
    return ++count < most;
  };
  nats_.converse(sys::format("$JS.API.CONSUMER.MSG.NEXT.{}.{}", consumer.stream, consumer.name),
                 boost::json::serialize(request), {}, wait + std::chrono::seconds(2), take);
  return count;
}

void stay_connected(const ipc::BrokerOptions& options, const std::stop_token& stop,
                    const std::function<void(Broker&)>& work,
                    const std::function<void(const std::string&)>& on_outage) {
  bool reported = false;
  while (!stop.stop_requested()) {
    const auto began = Clock::now();
    try {
      Broker broker(options);
      work(broker);
      return;
    } catch (const sys::Error& error) {
      const bool had_recovered = Clock::now() - began > std::chrono::seconds(10);
      if ((!std::exchange(reported, true) || had_recovered) && on_outage) on_outage(error.what());
    }
    rest(stop, Milliseconds(250));
  }
}

void with_broker(const ipc::BrokerOptions& options, const std::function<void(Broker&)>& work) {
  for (const auto deadline = Clock::now() + std::chrono::seconds(20);; rest({}, Milliseconds(250))) {
    try {
      Broker broker(options);
      broker.ensure_streams();
      work(broker);
      return;
    } catch (const sys::Error& error) {
      if (error.code() != EAGAIN || Clock::now() > deadline) throw;
    }
  }
}

}  // namespace hutch::runner
