#pragma once

#include "config/caller.h"
#include "ipc/plea.h"
#include "supervisor/registry/registry.h"

// How commands find a live sandbox, and talk to it.
namespace hutch::cli {

supervisor::Registry open_registry();

// The sandboxes of the innermost project that holds the caller's directory.
Strings sandboxes_here();
// `named`, or if that is empty the one sandbox here. Throws if there is none, or several.
std::string choose_sandbox(const std::string& named);

// Sends a message to its supervisor, and waits for the answer. Throws a refusal.
ipc::ControlReceived ask_sandbox(const std::string& name, const ipc::ControlMessage& request);
// A suspended hutch would act on a message whenever it is resumed.
void check_not_suspended(const std::string& name);

// From inside a sandbox, to its supervisor. Nothing if nobody listens.
std::optional<std::string> plead(const ipc::Plea& plea);

template <class Answer>
Answer answer_from(const std::string& name, const ipc::ControlMessage& request) {
  check_not_suspended(name);
  ipc::ControlReceived received = ask_sandbox(name, request);
  if (auto* answer = received.as<Answer>()) return std::move(*answer);
  throw sys::Error("the sandbox " + name + " is ending");
}

}  // namespace hutch::cli
