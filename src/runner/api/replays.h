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
  Reply once(const std::string& agent, const Request& request, const std::function<Reply(const Remember&)>& work);

  // For a request whose whole effect is one event. Answers with its sequence number.
  Reply append_once(const std::string& agent, const Request& request, const std::function<Event()>& make_event,
                    const Store::Change& also = {});

 private:
  Store& store_;
  KeyedLocks keys_;
};

}  // namespace hutch::runner
