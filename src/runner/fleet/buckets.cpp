#include "runner/fleet/buckets.h"

#include <unistd.h>

#include "http/base64.h"
#include "plan/json.h"
#include "plan/names.h"
#include "runner/api/fields.h"
#include "sys/files.h"

namespace hutch::runner {
namespace {

std::string padded_base64_url(std::string_view bytes) {
  std::string text = http::to_base64_url(bytes);
  return text.append((4 - (text.size() % 4)) % 4, '=');
}

class ObjectDigest {
 public:
  ObjectDigest() { ::EVP_DigestInit(state_.get(), ::EVP_sha256()); }
  void add(std::string_view bytes) const { ::EVP_DigestUpdate(state_.get(), bytes.data(), bytes.size()); }
  [[nodiscard]] std::string finish() const {
    std::string digest(32, '\0');
    ::EVP_DigestFinal(state_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
    return "SHA-256=" + padded_base64_url(digest);
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state_{::EVP_MD_CTX_new(), ::EVP_MD_CTX_free};
};

// An object that doesn't fit must not leave the bucket full.
void publish_or_purge(Broker& broker, const std::string& bucket, const std::string& part, const std::string& subject,
                      std::string_view data, const Nats::Headers& headers = {}) try {
  broker.publish(subject, data, headers);
} catch (const sys::Error& error) {
  if (error.code() == ENOSPC)
    broker.call("STREAM.PURGE.OBJ_" + bucket, boost::json::object{{"filter", sys::format("$O.{}.C.{}", bucket, part)}});
  throw;
}

}  // namespace

boost::json::object stored_object(const std::string& data) {
  boost::system::error_code error;
  const boost::json::value value = boost::json::parse(data, error);
  return value.is_object() ? value.get_object() : boost::json::object();
}

Bucket::Entry Bucket::get(const std::string& key) const {
  const auto last = broker_.last_message(stream_, prefix_ + key);
  return last ? Entry{stored_object(last->data), last->stream_seq} : Entry{};
}

void Bucket::put(const std::string& key, const boost::json::object& value) const {
  broker_.publish(prefix_ + key, boost::json::serialize(value));
}

boost::json::object Bucket::update(const std::string& key,
                                   const std::function<void(boost::json::object&)>& change) const {
  for (int tries = 0; tries < 20; ++tries) {
    const Entry before = get(key);
    boost::json::object value = before.value;
    change(value);
    const Nats::Headers unchanged{{"Nats-Expected-Last-Subject-Sequence", std::to_string(before.revision)}};
    if (value == before.value || broker_.publish(prefix_ + key, boost::json::serialize(value), unchanged)) return value;
  }
  throw sys::Error(sys::format("the broker keeps refusing a change to {}", key), EAGAIN);
}

Strings Bucket::keys() const {
  const auto info = broker_.call("STREAM.INFO." + stream_, boost::json::object{{"subjects_filter", prefix_ + ">"}});
  Strings found;
  for (const auto& subject : Fields(info.value_or(boost::json::object())).part("state").object("subjects"))
    found.emplace_back(subject.key().substr(prefix_.size()));
  return found;
}

std::vector<boost::json::object> Bucket::values() const {
  // Not through a consumer: while entries are being replaced, NATS 2.9 may never say that it has reached the end.
  std::vector<boost::json::object> found;
  for (uint64_t seen = 0; const auto entry = broker_.next_message(stream_, seen);) {
    seen = entry->stream_seq;
    if (auto value = stored_object(entry->data); !value.empty()) found.push_back(std::move(value));
  }
  return found;
}

void put_object(Broker& broker, const std::string& bucket, const std::string& name, int file) {
  const std::string id = plan::generate_name(name);
  const ObjectDigest digest;
  std::string block(std::min<size_t>(size_t{128} * 1024, broker.max_message_bytes() / 2), '\0');
  int64_t size = 0;
  int64_t chunks = 0;
  for (ssize_t got = 0; (got = sys::must("read an object", ::pread, file, block.data(), block.size(), size)) > 0;
       size += got) {
    publish_or_purge(broker, bucket, id, sys::format("$O.{}.C.{}", bucket, id), std::string_view(block).substr(0, got));
    digest.add(std::string_view(block).substr(0, got));
    ++chunks;
  }
  const boost::json::object description{{"name", name},
                                        {"bucket", bucket},
                                        {"nuid", id},
                                        {"size", size},
                                        {"chunks", chunks},
                                        {"mtime", plan::timestamp()},
                                        {"digest", digest.finish()}};
  publish_or_purge(broker, bucket, id, sys::format("$O.{}.M.{}", bucket, padded_base64_url(name)),
                   boost::json::serialize(description), {{"Nats-Rollup", "sub"}});
}

bool get_object(Broker& broker, const std::string& bucket, const std::string& name, int file) {
  const auto stored = broker.last_message("OBJ_" + bucket, sys::format("$O.{}.M.{}", bucket, padded_base64_url(name)));
  if (!stored) return false;
  const Fields description(stored_object(stored->data));
  const Consumer reader =
      broker.follow("OBJ_" + bucket, sys::format("$O.{}.C.{}", bucket, description.text("nuid")), {});
  const ObjectDigest digest;
  const auto keep = [&](const Delivery& chunk) {
    digest.add(chunk.data);
    sys::write_all(file, chunk.data);
  };
  for (size_t left = description.number("chunks", 0), count = 1; left > 0 && count > 0; left -= count)
    count = broker.pull(reader, std::min<size_t>(left, 16), std::chrono::seconds(2), keep);
  if (digest.finish() != description.text("digest"))
    throw sys::Error("the stored object is damaged, or has partly expired");
  return true;
}

Strings object_parts(Broker& broker, const std::string& bucket) {
  const std::string prefix = sys::format("$O.{}.C.", bucket);
  const auto info = broker.call("STREAM.INFO.OBJ_" + bucket, boost::json::object{{"subjects_filter", prefix + ">"}});
  Strings found;
  for (const auto& subject : Fields(info.value_or(boost::json::object())).part("state").object("subjects"))
    found.emplace_back(subject.key().substr(prefix.size()));
  return found;
}

std::string object_of(const std::string& part) { return part.substr(0, part.rfind('-')); }

void remove_object(Broker& broker, const std::string& bucket, const std::string& part) {
  for (const auto& subject :
       {sys::format("$O.{}.M.{}", bucket, padded_base64_url(object_of(part))), sys::format("$O.{}.C.{}", bucket, part)})
    broker.call("STREAM.PURGE.OBJ_" + bucket, boost::json::object{{"filter", subject}});
}

}  // namespace hutch::runner
