#include "gateway/git/smart_http.h"

#include "gateway/credentials/server_link.h"
#include "git/push.h"
#include "http/base64.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

bool is_for_service(const Target& rest, const std::string& service) {
  return rest.path == "/info/refs" ? rest.query == "?service=" + service
                                   : rest.path == "/" + service && rest.query.empty();
}

// Forges take a repository's name in any case, with or without that ending, and may redirect to their own spelling.
std::string plain_repository_path(std::string_view path) {
  return sys::lowercase(path.substr(0, path.size() - (path.ends_with(".git") ? 4 : 0)));
}

std::string attribute_in(const std::string& answer, const std::string& key) {
  for (const auto& line : sys::split(answer, '\n')) {
    if (line.starts_with(key + "=")) return line.substr(key.size() + 1);
  }
  return "";
}

}  // namespace

std::string credential_name(const plan::GitRemote& remote, bool writes) {
  return (writes ? "git-push " : "git-fetch ") + remote.url;
}

void check_takes_pushes(const plan::GitRemote& remote) {
  if (remote.takes_pushes) return;
  throw Refused({.reason = sys::format("{} is lent only for fetching", remote.url),
                 .fix = remote.needs_naming ? "hutch confirm " + sys::shell_word(remote.url) : "--git-push BRANCH"});
}

std::optional<SmartHttp::Addressed> SmartHttp::find(const rules::HostPort& place, const Target& target) const {
  const auto& remotes = context_.plan.lending.remotes;
  std::optional<Addressed> found;
  bool is_remotes_host = false;
  for (uint32_t index = 0; index < remotes.size(); ++index) {
    const plan::GitRemote& remote = remotes[index];
    if (remote.uses_ssh || remote.host != place.host || remote.port != place.port) continue;
    is_remotes_host = true;
    if (!target.path.starts_with(remote.path)) continue;
    Addressed addressed{index, {target.path.substr(remote.path.size()), target.query}};
    // git-lfs adds that ending where a remote lacks it.
    if (addressed.rest.path.starts_with(".git/info/lfs/")) addressed.rest.path.erase(0, 4);
    const bool is_gits = addressed.is_for_lfs() || is_for_service(addressed.rest, "git-upload-pack") ||
                         is_for_service(addressed.rest, "git-receive-pack");
    if (is_gits && (!found || remote.takes_pushes)) found = std::move(addressed);
  }
  if (!found && is_remotes_host &&
      (target.path.ends_with("/git-receive-pack") || target.query == "?service=git-receive-pack"))
    throw Refused({.reason = "a sandbox can push only to the project's own remotes; `hutch confirm` lists them"});
  return found;
}

Task<SmartHttp::Password> SmartHttp::ask_for_password(uint32_t remote) {
  const Vault::Result result = co_await vault_.run(Vault::Kind::git_password, remote);
  const std::string secret = attribute_in(result.text, "password");
  const std::string user = attribute_in(result.text, "username");
  if (result.status != 0 || (secret.empty() && user.empty())) {
    const std::string text = sys::format(
        "your git credential helper has no password for {}; fetch it once outside, with a helper set in your own "
        "config",
        context_.plan.lending.remotes.at(remote).url);
    context_.connections.warn(text);
    throw sys::Error(text);
  }
  const std::string encoded = http::to_base64(user + ":" + secret);
  Password& password = passwords_[remote] = {"Basic " + encoded, {encoded, secret}};
  if (secret.empty() || secret == "x-oauth-basic") password.secrets.push_back(user);
  co_return password;
}

Task<std::optional<UpstreamAnswer>> SmartHttp::judge_push(Forwarder& connection, Forwarder::Request& request,
                                                          PushCheck& check) {
  if (request.get().count(beast::field::content_encoding) > 0)
    throw Refused({.reason = "a compressed push can't be judged"});
  git::Push push;
  while (push.state == git::Push::State::incomplete && !request.is_done()) {
    const std::string_view so_far = co_await connection.read_more(request);
    push = git::inspect_push(so_far);
  }
  auto declined = co_await check.judge(push, connection.logged());
  if (!declined) {
    // Before a large push, git sends an empty one to try its credentials.
    if (push.updates.empty()) co_await connection.read_whole(request, 4);
    co_return std::nullopt;
  }
  UpstreamAnswer answer{200, std::move(*declined), "application/x-git-receive-pack-result"};
  co_return answer;
}

bool SmartHttp::follows_redirect(const Addressed& addressed, std::string_view location) {
  const plan::GitRemote& remote = context_.plan.lending.remotes.at(addressed.remote);
  const rules::HostPort place{remote.host, remote.port};
  const auto link = ServerLink::parse(location, place);
  const auto target = link ? Target::parse(link->target) : std::nullopt;
  if (!target || !target->path.ends_with(addressed.rest.path)) return false;
  const std::string path = target->path.substr(0, target->path.size() - addressed.rest.path.size());
  if (link->is_at(place) && plain_repository_path(path) == plain_repository_path(remote.path)) {
    paths_[addressed.remote] = path;
    return true;
  }
  const std::string url = "https://" + host_field(link->place.host, link->place.port, 443) + path.substr(0, 200);
  context_.connections.warn(
      sys::format("{} has moved, and its new place gets no credentials; change it with `git remote set-url`, and run: "
                  "hutch confirm {}",
                  remote.url, sys::shell_word(url)));
  return false;
}

Task<bool> SmartHttp::serve(Forwarder& connection, Forwarder::Request& request, Addressed addressed) {
  const plan::GitRemote& remote = context_.plan.lending.remotes.at(addressed.remote);
  auto& header = request.get();
  const bool lists_refs = addressed.rest.path == "/info/refs";
  const bool writes = is_for_service(addressed.rest, "git-receive-pack");
  if (header.method() != (lists_refs ? beast::verb::get : beast::verb::post))
    throw http::BadMessage(405, "git sends no such request");
  if (writes) check_takes_pushes(remote);
  PushCheck check(context_, vault_, addressed.remote);
  std::function<void(std::string_view)> overhear;
  if (writes && !lists_refs) {
    overhear = [&check](std::string_view bytes) { check.hear(bytes); };
    auto refusal = co_await judge_push(connection, request, check);
    if (refusal) co_return co_await connection.reply(request, std::move(*refusal));
  } else {
    co_await connection.read_whole(request, size_t{64} << 20);
  }
  strip_overrides(header);
  header.erase(beast::field::authorization);
  header.erase(beast::field::upgrade);
  if (!lists_refs)
    header.set(beast::field::content_type, sys::format("application/x-{}-request", addressed.rest.path.substr(1)));

  const Destination destination{.host = remote.host, .port = remote.port, .is_intercepted = true};
  // As git does, it asks the helper only when the server wants a password, or another one.
  Password password = passwords_[addressed.remote];
  bool may_follow = lists_refs;
  for (bool may_ask = request.is_done();;) {
    beast::fields fields;
    fields.set(beast::field::host, host_field(remote.host, remote.port, 443));
    connection.withhold(request, password.secrets);
    co_await connection.connect(destination, &vault_.trust(context_.plan.lending.git_ca_file));
    if (!password.authorization.empty()) {
      fields.set(beast::field::authorization, password.authorization);
      connection.logged().count_use(credential_name(remote, writes));
    }
    const std::string path = paths_.try_emplace(addressed.remote, remote.path).first->second;
    const auto response =
        co_await connection.ask(request, path + addressed.rest.path + addressed.rest.query, std::move(fields));
    if (response->get().result_int() / 100 == 3 && std::exchange(may_follow, false) &&
        follows_redirect(addressed, response->get()[beast::field::location])) {
      connection.disconnect();
      continue;
    }
    const bool is_turned_away = response->get().result_int() / 100 == 4;
    if (is_turned_away && !(may_ask && response->get().result() == beast::status::unauthorized)) check.forget();
    if (response->get().result() != beast::status::unauthorized)
      co_return co_await connection.pass_response(request, *response, overhear);
    connection.disconnect();
    // Not a 401, at which git would prompt for a password inside.
    if (!std::exchange(may_ask, false)) {
      throw http::BadMessage(
          502,
          sys::format("{} refused your credential helper's password; fetch once outside to renew it", remote.host));
    }
    password = co_await ask_for_password(addressed.remote);
  }
}

}  // namespace hutch::gateway
