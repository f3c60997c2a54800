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
    std::string ref;
    bool deletes = false;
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

// True for the text of a commit or tag. Nothing else gets a signature.
bool is_signable(std::string_view text);

}  // namespace hutch::git
