#pragma once

#include "plan/plan.h"

// A project's conversations on the host and inside. Neither side's is ever overwritten by the other's.
namespace hutch::settings {

// Brings the user's in, without their secrets. Returns what to tell the user.
Strings bring_conversations(const plan::Plan& plan);

// True only the first time that the command has one which the host lacks.
bool has_first_own_conversation(const plan::Plan& plan);

struct Exported {
  sys::Paths files;
  Strings problems;
};

// Gives the host those that began inside, and the new part of those that went on there. With `ids`, only the files
// that have one of them in their name.
Exported export_conversations(const plan::Plan& plan, const Strings& ids);

}  // namespace hutch::settings
