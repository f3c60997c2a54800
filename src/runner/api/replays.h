#pragma once

#include "runner/api/replies.h"
#include "runner/keyed_lock.h"
#include "runner/store/store.h"

namespace hutch::runner {

// Idempotency-Key: a request that repeats a key gets the first one's reply, and does nothing.
class Replays {
 public:
  // Saves a reply within a transaction. Work that is a single event calls it, to be exact across a crash.
  using Remember = std::function<void(Database&, const Reply&)>;

  explicit Replays(Store& store) : store_(store) {}

  // Each agent has keys of its own; the API's go under an empty `agent`. What `work` throws is not remembered.
  // `before_reading` is called once no other request has the key.
  Reply once(const std::string& agent, const Request& request, const std::function<Reply(const Remember&)>& work,
             const std::function<void()>& before_reading = {});

  // For a request whose whole effect is one event. Answers with its sequence number.
  Reply append_once(const std::string& agent, const Request& request, const std::function<Event()>& make_event,
                    const Store::Change& also = {});

  // The store takes and gives a reply whole, so those of many mebibytes take turns. Lock it only with the key.
  std::mutex long_reply;

 private:
  Store& store_;
  KeyedLocks keys_;
};

}  // namespace hutch::runner
