#pragma once

#include "runner/keyed_lock.h"
#include "runner/service.h"

namespace hutch::runner {

// The layers that snapshots are, and that sandboxes' own states lie on. One lasts while a snapshot's record names it, a
// state or another layer lies on it, or it is held. Nothing is counted, so no crash can make a count wrong. Safe among
// threads.
class Layers {
 public:
  // Its name. Whoever lets go of one that may be unused then calls `collect`.
  using Held = std::shared_ptr<const std::string>;
  using FileWork = std::function<void(int file)>;

  explicit Layers(Service& service);

  // Empty if there is none.
  [[nodiscard]] Held hold(const std::string& name);
  // Of a state that nothing is writing.
  [[nodiscard]] Held take(const sys::Path& state);
  // Of only the roots in a project's state, or in a draft's stack.
  [[nodiscard]] Held take_roots(const sys::Path& state);
  // Those that have been made so far outlast a power failure.
  void make_durable() const;
  // The layer and those below it, bottom first.
  [[nodiscard]] Strings chain_of(const std::string& name) const;

  void start_state(const std::string& sandbox, const Held& layer) const;
  void remove_state(const std::string& sandbox);
  // Removes those that nothing needs.
  void collect() noexcept;

  // `read` gets the layer as one file.
  void pack(const std::string& name, const FileWork& read);
  // Unless the layer is here, `write` fills a file as `pack` gave it. `below` may be empty.
  [[nodiscard]] Held unpack(const std::string& name, const Held& below, const FileWork& write);

 private:
  [[nodiscard]] Held reserve(const std::string& name);
  [[nodiscard]] Held reserve_new();
  [[nodiscard]] std::set<std::string> needed() const;

  Service& service_;
  KeyedLocks unpacking_;
  std::mutex mutex_;
  std::multiset<std::string> held_;
};

}  // namespace hutch::runner
