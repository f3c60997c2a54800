#pragma once

#include "runner/fleet/broker.h"

// JetStream's key-value and object stores.
namespace hutch::runner {

// Empty unless it is a JSON object: anyone with access to the broker can have stored it.
boost::json::object stored_object(const std::string& data);

// One whose values are JSON objects. Anything else there counts as missing.
class Bucket {
 public:
  struct Entry {
    boost::json::object value;
    uint64_t revision = 0;
  };

  Bucket(Broker& broker, const std::string& name)
      : broker_(broker), stream_("KV_" + name), prefix_("$KV." + name + ".") {}

  [[nodiscard]] Entry get(const std::string& key) const;
  void put(const std::string& key, const boost::json::object& value) const;
  // Lets `change` edit the value, again if another was quicker. Returns the value as it is then.
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  boost::json::object update(const std::string& key, const std::function<void(boost::json::object&)>& change) const;
  [[nodiscard]] Strings keys() const;
  [[nodiscard]] std::vector<boost::json::object> values() const;

 private:
  Broker& broker_;
  std::string stream_;
  std::string prefix_;
};

void put_object(Broker& broker, const std::string& bucket, const std::string& name, int file);
// False if there is none. Throws unless all of it has come, with the right digest.
bool get_object(Broker& broker, const std::string& bucket, const std::string& name, int file);

// The content of each object, also of one whose upload never ended.
Strings object_parts(Broker& broker, const std::string& bucket);
// These two are for objects whose names are up to 20 small letters and digits.
std::string object_of(const std::string& part);
void remove_object(Broker& broker, const std::string& bucket, const std::string& part);

}  // namespace hutch::runner
