#pragma once

#include "ipc/engine_messages.h"
#include "plan/grant.h"

// What `hutch request` sends from inside. Anyone there can write it, so it is none of the messages: it is one
// short packet of text, and carries no descriptors.
namespace hutch::ipc {

struct Plea {
  static constexpr size_t max_bytes = 4096;
  static constexpr size_t max_grants = 4;
  static constexpr size_t max_value_bytes = 300;
  static constexpr size_t max_reason_bytes = 300;
  static constexpr size_t max_prompt_bytes = 120;

  // Throws if it is past a limit.
  static Plea parse(std::string_view packet);
  [[nodiscard]] std::string packet() const;

  plan::Grants grants;
  std::string reason;
  std::string link;                       // Instead of grants: a page to open.
  std::optional<std::string> checkpoint;  // Instead of grants: its label, or empty for any.
  Turn turn = Turn::unknown;
  std::string prompt;         // The start of that turn's.
  bool opens_dialog = false;  // Instead of grants: the agent asks its user something itself.
};

// The answer is this, for a checkpoint with a space and its label; or else the reason why not.
constexpr std::string_view plea_granted = "granted";

}  // namespace hutch::ipc
