#pragma once

#include "gateway/credentials/vault.h"
#include "git/push.h"

namespace hutch::gateway {

// One push, from its commands to the server's report.
class PushCheck {
 public:
  PushCheck(Context& context, Vault& vault, uint32_t remote) : context_(context), vault_(vault), remote_(remote) {}
  PushCheck(const PushCheck&) = delete;
  PushCheck& operator=(const PushCheck&) = delete;
  ~PushCheck();

  // If it must not reach the server, it is logged as refused, and this returns the report that declines it.
  Task<std::optional<std::string>> judge(git::Push push, const LoggedConnection& logged);
  // Takes all that the server says, before the command hears it.
  void hear(std::string_view bytes);
  // The server has not taken it.
  void forget() { awaited_.clear(); }

 private:
  [[nodiscard]] bool is_forced(const git::Push::Update& update) const;
  Task<bool> keeps_others_commits(git::Push::Update update);

  Context& context_;
  Vault& vault_;
  uint32_t remote_;
  std::vector<git::Push::Update> awaited_;
  git::PushReport report_;
};

}  // namespace hutch::gateway
