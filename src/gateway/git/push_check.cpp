#include "gateway/git/push_check.h"

#include <openssl/evp.h>

#include "git/history_proof.h"
#include "sys/files.h"

namespace hutch::gateway {
namespace {

std::string object_id_of(std::string_view object, size_t digits) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_Digest(object.data(), object.size(), digest.data(), &size, digits == 40 ? EVP_sha1() : EVP_sha256(), nullptr);
  std::string id;
  for (unsigned i = 0; i < size; ++i) id += sys::format("{:02x}", digest.at(i));
  return id;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only the message's own allocation could throw.
PushCheck::~PushCheck() {
  if (awaited_.empty()) return;
  context_.connections.warn(sys::format("a push of {} to {} was cut off, and may have landed", awaited_[0].ref,
                                        context_.plan.lending.remotes[remote_].url));
}

bool PushCheck::is_forced(const git::Push::Update& update) const {
  return !update.creates() && git::is_permitted_ref(update.ref, context_.plan.lending.force_patterns);
}

Task<bool> PushCheck::keeps_others_commits(git::Push::Update update) {
  const Vault::Result traced = co_await vault_.run(Vault::Kind::trace_push, remote_, update.text());
  if (traced.text.empty()) co_return true;
  const std::string evidence = sys::read_from_start(traced.descriptor, git::max_evidence_bytes);
  co_return git::proves_descent(evidence, update.to, traced.text, object_id_of);
}

Task<std::optional<std::string>> PushCheck::judge(git::Push push, const LoggedConnection& logged) {
  const Strings patterns = context_.plan.lending.push_patterns;
  auto objection = git::find_objection(push, patterns);
  for (auto& update : push.updates) {
    if (objection || update.creates() || is_forced(update)) continue;
    const bool keeps_them = co_await keeps_others_commits(update);
    update.drops_commits = !keeps_them;
    if (update.drops_commits) objection = git::find_objection(push, patterns);
  }
  if (!objection) {
    awaited_ = std::move(push.updates);
    co_return std::nullopt;
  }
  logged.deny({.reason = "a push was refused: " + *objection});
  co_return git::declining_report(push, patterns, *objection);
}

void PushCheck::hear(std::string_view bytes) {
  for (const auto& [ref, is_accepted] : report_.take(bytes)) {
    const auto update = std::ranges::find(awaited_, ref, &git::Push::Update::ref);
    if (update == awaited_.end()) continue;
    if (is_accepted) {
      // After a forced one, nobody knows whose commits are left.
      if (!is_forced(*update)) static_cast<void>(vault_.begin({Vault::Kind::note_push, remote_, update->text()}));
      context_.connections.report_push(
          {context_.plan.lending.remotes.at(remote_).url, ref, update->creates() ? "" : update->from, update->to});
    }
    awaited_.erase(update);
  }
}

}  // namespace hutch::gateway
