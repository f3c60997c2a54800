#pragma once

#include <cstdint>

#include "sys/text.h"

// What a push asks of the server, as gitprotocol-pack(5) has it.
namespace hutch::git {

struct Push {
  static constexpr size_t max_updates = 1000;
  static constexpr size_t max_bytes = size_t{1} << 20;

  enum class State : uint8_t { incomplete, malformed, too_large, complete };

  struct Update {
    // From "OLD NEW REF", as `text` spells it too.
    static std::optional<Update> parse(std::string_view line);

    [[nodiscard]] bool creates() const { return from.find_first_not_of('0') == std::string::npos; }
    [[nodiscard]] bool deletes() const { return to.find_first_not_of('0') == std::string::npos; }
    [[nodiscard]] std::string text() const { return sys::format("{} {} {}", from, to, ref); }

    std::string from;
    std::string to;
    std::string ref;
    bool drops_commits = false;  // Someone else's. The commands alone don't show that.
  };

  State state = State::incomplete;
  std::vector<Update> updates;
  Strings capabilities;
  bool is_signed = false;
};

// Takes the first bytes that a client sent: the commands, and perhaps some of the pack.
Push inspect_push(std::string_view bytes);

// `*` matches slashes too, as in a refspec.
bool is_permitted_ref(const std::string& ref, const Strings& patterns);

// Why a push that is not incomplete must not reach the server, or nothing.
std::optional<std::string> find_objection(const Push& push, const Strings& patterns);

// What a server would say to decline all of it.
std::string declining_report(const Push& push, const Strings& patterns, const std::string& objection);

// Finds the server's word on each ref in all that it says, with or without side bands.
class PushReport {
 public:
  // The refs that these bytes settle, each with whether the server took it.
  std::vector<std::pair<std::string, bool>> take(std::string_view bytes);

 private:
  std::string packets_;  // Each holds less than one.
  std::string band_;
};

// True for the text of a commit or tag. Nothing else gets a signature.
bool is_signable(std::string_view text);

}  // namespace hutch::git
