#pragma once

#include <list>

#include "protocol/channel.h"
#include "sys/process.h"

namespace hutch::gateway {

// A connection that the rules refuse.
struct Refused : std::exception {
  explicit Refused(protocol::Refusal why) : refusal(std::move(why)) {}
  protocol::Refusal refusal;
};

// Where connections are counted and logged, and denials reported.
class Journal {
 public:
  static constexpr size_t max_connections = 4096;

  Journal(const protocol::Channel& supervisor, sys::Fd log) : supervisor_(supervisor), log_(std::move(log)) {}

  struct Entry {
    std::string via;
    std::string host;
    uint16_t port = 0;
    std::string outcome = "ok";
    uint64_t sent = 0;  // By the sandbox.
    uint64_t received = 0;
    bool may_send_more = false;  // What the sandbox wrote may still be on its way out.
    Clock::time_point began = Clock::now();
  };

  // One connection, which is logged when this goes away.
  class Visit {
   public:
    Visit(Journal& journal, std::string via, std::string host = "", uint16_t port = 0);
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit();

    Entry* operator->() const { return &*entry_; }

    // Throws Refused if there are too many.
    void check_room() const;

    // Logs what went before, if this connection has turned to another host.
    void aim_at(const std::string& host, uint16_t port) const;
    void deny(const protocol::Refusal& refusal) const;

   private:
    Journal& journal_;
    std::list<Entry>::iterator entry_;
  };

  void warn(const std::string& text);
  [[nodiscard]] bool is_sending() const;
  void log_open_connections() const;

 private:
  void log(const Entry& entry) const;

  const protocol::Channel& supervisor_;
  sys::Fd log_;
  std::list<Entry> open_;
  Strings warned_;
};

using Visit = Journal::Visit;

}  // namespace hutch::gateway
