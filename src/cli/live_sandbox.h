#pragma once

#include "config/profile.h"
#include "ipc/plea.h"
#include "supervisor/registry/registry.h"

// How commands find a live sandbox, and talk to it.
namespace hutch::cli {

supervisor::Registry open_registry();

// The sandboxes of the innermost project that holds a directory, or the caller's.
Strings sandboxes_in(const sys::Path& directory);
Strings sandboxes_here();
// Throws if there is none, or several.
std::string only_sandbox(const Strings& names);
// `named`, or if that is empty the one sandbox here. Throws if there is none, or several.
std::string choose_sandbox(const std::string& named);

// Sends a message to its supervisor, and waits for the answer. Throws a refusal.
ipc::ControlReceived ask_sandbox(const std::string& name, const ipc::ControlMessage& request);
// A suspended hutch would act on a message whenever it is resumed.
void check_not_suspended(const std::string& name);

// Nothing unless a live sandbox can be given that.
std::optional<plan::Grant> live_grant_of(const config::Setting& flag);
// Prints what its supervisor says.
void change_sandbox(const std::string& name, const ipc::ChangeGrants& change);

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
