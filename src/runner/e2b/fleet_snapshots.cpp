#include "runner/e2b/fleet_snapshots.h"

#include <openssl/evp.h>

#include "http/base64.h"
#include "runner/e2b/sandboxes.h"
#include "runner/fleet/buckets.h"

namespace hutch::runner::e2b {
namespace {

std::vector<boost::json::object> layers_in(const boost::json::object& record) {
  std::vector<boost::json::object> layers;
  if (const auto* listed = record.if_contains("layers")) {
    for (const auto& layer : listed->as_array()) layers.push_back(layer.as_object());
  }
  return layers;
}

std::string digest_of_pack(int file) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state(::EVP_MD_CTX_new(), ::EVP_MD_CTX_free);
  ::EVP_DigestInit(state.get(), ::EVP_sha256());
  std::string block(sys::mebibyte, '\0');
  for (ssize_t at = 0, got = 0; (got = sys::must("read a layer", ::pread, file, block.data(), block.size(), at)) > 0;
       at += got)
    ::EVP_DigestUpdate(state.get(), block.data(), got);
  std::string digest(32, '\0');
  ::EVP_DigestFinal(state.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return http::to_base64_url(digest);
}

std::string text_in_entry(const boost::json::object& entry, std::string_view name) {
  const auto* value = entry.if_contains(name);
  return value != nullptr && value->is_string() ? std::string(value->get_string()) : "";
}

}  // namespace

std::string FleetSnapshots::key_of(const Record& record) const {
  const Fields fields(record);
  const Strings names = fields.texts("names");
  return names.empty() ? sys::format("{}.id.{}", prefix_, fields.text("snapshotID"))
                       : sys::format("{}.name.{}", prefix_, http::to_base64_url(names[0]));
}

std::string FleetSnapshots::signature_of(const std::string& key, const std::string& text) const {
  return service_.token.value().derived(sys::format("snapshot {} {}", key, text));
}

void FleetSnapshots::store(Broker& broker, const std::string& key, const Record& record) const {
  Strings objects;
  for (const auto& layer : layers_in(record)) objects.push_back(Fields(layer).text("object"));
  const std::string text = boost::json::serialize(record);
  Bucket(broker, snapshot_bucket)
      .put(key, {{"key", key},
                 {"objects", sys::join(objects, " ")},
                 {"record", text},
                 {"signature", signature_of(key, text)}});
}

void FleetSnapshots::catch_up(Broker& broker) {
  const std::string stream = std::string("KV_") + snapshot_bucket;
  const Fields info(broker.call("STREAM.INFO." + stream).value_or(boost::json::object()));
  std::unique_lock lock(mutex_);
  if (std::exchange(stream_created_, info.text("created")) != info.text("created")) {
    seen_ = 0;
    records_.clear();
    objects_.clear();
    ++changes_;
  }
  // An entry that is replaced meanwhile comes later than the last that `info` knows, so this reads to the very end.
  if (static_cast<uint64_t>(info.part("state").number("last_seq", 0, INT64_MAX)) <= seen_) return;
  for (;;) {
    const uint64_t after = seen_;
    lock.unlock();
    const auto message = broker.next_message(stream, after);
    lock.lock();
    if (!message) return;
    if (message->stream_seq <= seen_) continue;
    seen_ = message->stream_seq;
    ++changes_;
    const boost::json::object entry = stored_object(message->data);
    const std::string key = text_in_entry(entry, "key");
    const std::string text = text_in_entry(entry, "record");
    objects_[key] = sys::split(text_in_entry(entry, "objects"), ' ');
    records_.erase(key);
    if (key.find(".upload.") == std::string::npos &&
        is_same_secret(text_in_entry(entry, "signature"), signature_of(key, text)))
      records_[key] = stored_object(text);
  }
}

void FleetSnapshots::catch_up() {
  const std::scoped_lock lock(asking_);
  // A broker that hangs must not hold up every create.
  if (Clock::now() < away_until_) throw sys::Error("the broker does not answer", EAGAIN);
  for (bool is_new = !connection_;; is_new = true) {
    const auto began = Clock::now();
    try {
      if (!connection_) connection_.emplace(service_.options.broker);
      catch_up(*connection_);
      return;
    } catch (const sys::Error&) {
      connection_.reset();
      if (!is_new) continue;
      away_until_ = Clock::now() + 4 * (Clock::now() - began);
      throw;
    }
  }
}

std::optional<FleetSnapshots::Record> FleetSnapshots::in_place_of(const Record& record) const {
  const std::scoped_lock lock(mutex_);
  const auto found = records_.find(key_of(record));
  return found == records_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<FleetSnapshots::Record> FleetSnapshots::find(const std::string& id_or_name) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, record] : records_) {
    const boost::json::array& names = record.at("names").as_array();
    const std::string_view wanted = id_or_name;
    if (!record.contains("is_removed") &&
        (record.at("snapshotID").as_string() == wanted || (!names.empty() && names[0].as_string() == wanted)))
      return record;
  }
  return std::nullopt;
}

std::vector<FleetSnapshots::Record> FleetSnapshots::all() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Record> found;
  for (const auto& [key, record] : records_) {
    if (!record.contains("is_removed")) found.push_back(record);
  }
  return found;
}

std::map<std::string, FleetSnapshots::Record> FleetSnapshots::stored_layers() const {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, Record> found;
  for (const auto& [key, record] : records_) {
    for (const auto& layer : layers_in(record)) found.emplace(Fields(layer).text("name"), layer);
  }
  return found;
}

// Whoever collects reads the bucket after it has listed the objects. So an object is safe once an entry names it, if it
// is new, or if a record still had it after that entry was written.
boost::json::array FleetSnapshots::claim_objects(Broker& broker, const Strings& chain) {
  constexpr size_t object_name_length = 20;
  for (catch_up(broker);;) {
    const auto before = stored_layers();
    boost::json::array layers;
    for (const auto& name : chain) {
      layers.emplace_back(before.contains(name)
                              ? before.at(name)
                              : Record{{"name", name}, {"object", new_id().substr(0, object_name_length)}});
    }
    store(broker, upload_key_, {{"layers", layers}});
    catch_up(broker);
    const auto after = stored_layers();
    const auto is_safe = [&](const std::string& name) {
      return !before.contains(name) || (after.contains(name) && after.at(name) == before.at(name));
    };
    if (std::ranges::all_of(chain, is_safe)) return layers;
  }
}

void FleetSnapshots::upload(Broker& broker, Record& layer) {
  const Fields fields(layer);
  layers_.pack(fields.text("name"), [&](int file) {
    layer["digest"] = digest_of_pack(file);
    put_object(broker, snapshot_bucket, fields.text("object"), file);
  });
}

FleetSnapshots::Record FleetSnapshots::publish(Record record) {
  const Layers::Held top = layers_.hold(Fields(record).text("files"));
  if (!top) throw sys::Error("its files are missing");
  const std::scoped_lock lock(publishing_);
  Broker broker(service_.options.broker);
  boost::json::array layers = claim_objects(broker, layers_.chain_of(*top));
  for (auto& layer : layers) {
    if (!layer.get_object().contains("digest")) upload(broker, layer.get_object());
  }
  record["layers"] = std::move(layers);
  store(broker, key_of(record), record);
  store(broker, upload_key_, {});
  catch_up(broker);
  return record;
}

void FleetSnapshots::withdraw(const Record& record) {
  Broker broker(service_.options.broker);
  store(broker, key_of(record),
        {{"snapshotID", record.at("snapshotID")},
         {"names", record.at("names")},
         {"startedAt", iso_time(unix_milliseconds())},
         {"is_removed", true}});
  catch_up(broker);
}

void FleetSnapshots::collect() {
  Broker broker(service_.options.broker);
  const Strings parts = object_parts(broker, snapshot_bucket);
  catch_up(broker);
  if (const std::unique_lock idle(publishing_, std::try_to_lock); idle) {
    std::unique_lock lock(mutex_);
    const bool has_failed_upload = !objects_[upload_key_].empty();
    lock.unlock();
    if (has_failed_upload) store(broker, upload_key_, {});
    catch_up(broker);
  }
  std::set<std::string> needed;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [key, objects] : objects_) needed.insert(objects.begin(), objects.end());
  }
  for (const auto& part : parts) {
    if (!needed.contains(object_of(part))) remove_object(broker, snapshot_bucket, part);
  }
}

Layers::Held FleetSnapshots::fetch(const Record& record) {
  Layers::Held top;
  for (const auto& entry : layers_in(record)) {
    const Fields layer(entry);
    top = layers_.unpack(layer.text("name"), top, [&](int file) {
      Broker broker(service_.options.broker);
      if (!get_object(broker, snapshot_bucket, layer.text("object"), file))
        throw sys::Error("the broker lacks one of its layers");
      if (digest_of_pack(file) != layer.text("digest"))
        throw sys::Error("one of its layers has been changed in the broker");
    });
  }
  return top;
}

}  // namespace hutch::runner::e2b
