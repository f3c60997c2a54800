#include "runner/fleet/broker.h"

#include "runner/background.h"
#include "sys/error.h"

namespace hutch::runner {
namespace {

constexpr const char* queue_consumer = "runners";

constexpr int64_t in_nanoseconds(std::chrono::nanoseconds time) { return time.count(); }

// The library's own detail starts with a file name and line.
void check_nats(natsStatus status, const std::string& action) {
  if (status == NATS_OK) return;
  const char* last = ::nats_GetLastError(nullptr);
  const std::string detail = last != nullptr ? last : "";
  const size_t start = detail.find("): ");
  throw sys::Error(sys::format("cannot {}: {}", action,
                               start == std::string::npos ? ::natsStatus_GetText(status) : detail.substr(start + 3)));
}

template <class T, class... Args, class... Given>
natsStatus nats_create(NatsHandle<T>& into, natsStatus (*create)(T**, Args...), Given... arguments) {
  T* made = nullptr;
  const natsStatus status = create(&made, arguments...);
  into.reset(made);
  return status;
}

void configure(natsOptions* settings, const ipc::BrokerOptions& options) {
  const std::string action = "use the NATS options";
  const Strings urls = sys::split(options.url, ',');
  std::vector<const char*> servers;
  for (const auto& url : urls) servers.push_back(url.c_str());
  check_nats(::natsOptions_SetServers(settings, servers.data(), static_cast<int>(servers.size())), action);
  check_nats(::natsOptions_SetAllowReconnect(settings, false), action);
  check_nats(::natsOptions_SetSendAsap(settings, true), action);
  check_nats(::natsOptions_SetPingInterval(settings, 5000), action);
  check_nats(::natsOptions_SetWriteDeadline(settings, 5000), action);
  check_nats(::natsOptions_SetErrorHandler(
                 settings, [](natsConnection*, natsSubscription*, natsStatus, void*) {}, nullptr),
             action);
  if (!options.credentials_file.empty())
    check_nats(::natsOptions_SetUserCredentialsFromFiles(settings, options.credentials_file.c_str(), nullptr), action);
  const bool secure =
      std::ranges::any_of(urls, [](const auto& url) { return sys::lowercase(url).starts_with("tls://"); });
  if (secure || !options.ca_file.empty() || !options.certificate_file.empty())
    check_nats(::natsOptions_SetSecure(settings, true), action);
  if (!options.ca_file.empty())
    check_nats(::natsOptions_LoadCATrustedCertificates(settings, options.ca_file.c_str()), "load --nats-ca");
  if (!options.key_file.empty()) {
    check_nats(
        ::natsOptions_LoadCertificatesChain(settings, options.certificate_file.c_str(), options.key_file.c_str()),
        "load --nats-cert");
  }
}

std::string data_of(const natsMsg* message) {
  const int size = ::natsMsg_GetDataLength(message);
  return size == 0 ? "" : std::string(::natsMsg_GetData(message), size);
}

Delivery delivery_of(natsMsg* message) {
  NatsHandle<jsMsgMetaData> details(nullptr, ::jsMsgMetaData_Destroy);
  check_nats(nats_create(details, ::natsMsg_GetMetaData, message), "read a message");
  return {.data = data_of(message),
          .receipt = ::natsMsg_GetReply(message),
          .stream_seq = details->Sequence.Stream,
          .attempt = details->NumDelivered};
}

}  // namespace

Broker::Broker(const ipc::BrokerOptions& options) {
  NatsHandle<natsOptions> settings(nullptr, ::natsOptions_Destroy);
  check_nats(nats_create(settings, ::natsOptions_Create), "use the NATS options");
  configure(settings.get(), options);
  const std::string address = options.url.substr(options.url.rfind('@') + 1);  // Without a password.
  check_nats(nats_create(connection_, ::natsConnection_Connect, settings.get()), "connect to the broker at " + address);
  check_nats(nats_create(streams_, ::natsConnection_JetStream, connection_.get(), nullptr), "use JetStream");

  const char* jobs = job_subject;
  jsStreamConfig queue{};
  ::jsStreamConfig_Init(&queue);
  jsStreamConfig log = queue;
  queue.Name = job_stream;
  queue.Subjects = &jobs;
  queue.Retention = js_WorkQueuePolicy;
  ensure_stream(queue);
  const char* events = "hutch.events.>";
  log.Name = event_stream;
  log.Subjects = &events;
  log.MaxAge = in_nanoseconds(std::chrono::days(7));
  ensure_stream(log);
}

// One that exists is left as the operator configured it.
void Broker::ensure_stream(jsStreamConfig& config) const {
  config.SubjectsLen = 1;
  NatsHandle<jsStreamInfo> stream(nullptr, ::jsStreamInfo_Destroy);
  if (nats_create(stream, ::js_GetStreamInfo, streams_.get(), config.Name, nullptr, nullptr) == NATS_OK) return;
  const natsStatus status = nats_create(stream, ::js_AddStream, streams_.get(), &config, nullptr, nullptr);
  if (status == NATS_NO_RESPONDERS)
    throw sys::Error("the broker has no JetStream; start nats-server with -js, and enable it for this account");
  check_nats(status, std::string("create the stream ") + config.Name);
}

void Broker::check_connected() const {
  if (::natsConnection_IsClosed(connection_.get())) throw sys::Error("the connection to the broker is lost");
}

void Broker::publish(const std::string& subject, const std::string& id, std::string_view data) const {
  jsPubOptions options{.MsgId = id.c_str()};
  const natsStatus status = ::js_Publish(nullptr, streams_.get(), subject.c_str(), data.data(),
                                         static_cast<int>(data.size()), &options, nullptr);
  if (status != NATS_OK) check_connected();
  check_nats(status, "publish to " + subject);
}

std::optional<std::string> Broker::last_event(const std::string& subject) const {
  NatsHandle<natsMsg> message(nullptr, ::natsMsg_Destroy);
  const natsStatus status =
      nats_create(message, ::js_GetLastMsg, streams_.get(), event_stream, subject.c_str(), nullptr, nullptr);
  if (status == NATS_NOT_FOUND) return std::nullopt;
  check_nats(status, "read the event stream");
  return data_of(message.get());
}

Milliseconds Broker::join_queue(Milliseconds lease) {
  NatsHandle<jsConsumerInfo> consumer(nullptr, ::jsConsumerInfo_Destroy);
  if (nats_create(consumer, ::js_GetConsumerInfo, streams_.get(), job_stream, queue_consumer, nullptr, nullptr) !=
      NATS_OK) {
    jsConsumerConfig config{};
    ::jsConsumerConfig_Init(&config);
    config.Durable = queue_consumer;
    config.AckPolicy = js_AckExplicit;
    config.AckWait = in_nanoseconds(lease);
    config.MaxAckPending = -1;
    config.MaxWaiting = 10'000;
    check_nats(nats_create(consumer, ::js_AddConsumer, streams_.get(), job_stream, &config, nullptr, nullptr),
               "create the queue's consumer");
  }
  jsSubOptions options{};
  ::jsSubOptions_Init(&options);
  options.Stream = job_stream;
  options.Consumer = queue_consumer;
  check_nats(nats_create(subscription_, ::js_PullSubscribe, streams_.get(), job_subject, queue_consumer, nullptr,
                         &options, nullptr),
             "join the queue");
  return std::chrono::floor<Milliseconds>(std::chrono::nanoseconds(consumer->Config->AckWait));
}

std::optional<Delivery> Broker::take_job(Milliseconds wait) const {
  natsMsgList list{};
  const NatsHandle<natsMsgList> owner(&list, ::natsMsgList_Destroy);
  const natsStatus status = ::natsSubscription_Fetch(&list, subscription_.get(), 1, wait.count(), nullptr);
  if (status == NATS_TIMEOUT || status == NATS_NOT_FOUND) return std::nullopt;
  check_nats(status, "take a job");
  return delivery_of(list.Msgs[0]);
}

void Broker::answer(const std::string& receipt, const char* verdict) const {
  NatsHandle<natsMsg> confirmation(nullptr, ::natsMsg_Destroy);
  check_nats(
      nats_create(confirmation, ::natsConnection_RequestString, connection_.get(), receipt.c_str(), verdict, 5000),
      "answer for a job");
}

void Broker::follow_events(const std::string& subject, uint64_t first_stream_seq) {
  jsSubOptions options{};
  ::jsSubOptions_Init(&options);
  options.Stream = event_stream;
  options.Ordered = true;
  options.Config.DeliverPolicy = js_DeliverByStartSequence;
  options.Config.OptStartSeq = first_stream_seq;
  check_nats(
      nats_create(subscription_, ::js_SubscribeSync, streams_.get(), subject.c_str(), nullptr, &options, nullptr),
      "follow the job");
}

std::optional<Delivery> Broker::next_event(Milliseconds wait) const {
  NatsHandle<natsMsg> message(nullptr, ::natsMsg_Destroy);
  const natsStatus status = nats_create(message, ::natsSubscription_NextMsg, subscription_.get(), wait.count());
  if (status == NATS_TIMEOUT) return std::nullopt;
  check_nats(status, "follow the job");
  return delivery_of(message.get());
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

}  // namespace hutch::runner
