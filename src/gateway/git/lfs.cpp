#include "gateway/git/lfs.h"

#include "gateway/credentials/server_link.h"
#include "git/push.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

constexpr const char* lfs_type = "application/vnd.git-lfs+json";
constexpr std::string_view lfs_root = "/info/lfs";

class LfsConnection : public Forwarder {
 public:
  LfsConnection(Context& context, Socket client, Lfs& lfs)
      : Forwarder(context, std::move(client), Via::git), lfs_(lfs) {}

 private:
  Task<bool> handle(Request& request) override {
    Target target = Target::of(request.get().target());
    const Strings parts = sys::split(target.path, '/');
    const auto number = parts.size() < 2 ? std::nullopt : sys::parse_number<uint32_t>(parts[1]);
    if (number && parts[0] == "object") return lfs_.carry(*this, request, *number);
    if (!number || parts[0] != "remote" || *number >= context_.plan.lending.remotes.size())
      throw http::BadMessage(404, "this port is for git-lfs");
    target.path.erase(0, target.path.find('/', std::string_view("/remote/").size()));
    return lfs_.serve(*this, request, *number, target);
  }

  Lfs& lfs_;
};

}  // namespace

std::string Lfs::url_for(uint32_t remote) {
  return sys::format("http://127.0.0.1:{}/remote/{}{}", plan::lfs_port, remote, lfs_root);
}

Task<> Lfs::serve_port(Socket client) {
  return Forwarder::serve(std::make_unique<LfsConnection>(context_, std::move(client), *this));
}

Lfs::Link Lfs::link_in(const json::object& action) const {
  const auto href = ServerLink::parse(text_at(action, "href"));
  if (!href) throw sys::Error("the LFS server gave a link that is not https");
  Link link{.place = href->place, .target = href->target};
  if (const auto* deny = context_.plan.rules.denying_rule(link.place.host, link.place.port))
    throw Refused({.reason = sys::format("LFS needs {}, which the rule {} denies", link.place.host, deny->text())});
  const json::object fields = object_at(action, "header");
  for (const auto& member : fields) {
    const std::string name = sys::lowercase(member.key());
    const std::string value = text_at(fields, member.key());
    if (!sys::is_plain_text(name + value) || sys::is_one_of(name, {"host", "content-length", "transfer-encoding"}))
      continue;
    link.fields.set(member.key(), value);
    if (name.find("auth") != std::string::npos || name.find("token") != std::string::npos)
      link.secrets.push_back(value.substr(value.find(' ') + 1));
  }
  return link;
}

std::string Lfs::hand_out(Link link) {
  constexpr size_t most_links = 20'000;
  if (links_.size() == most_links) links_.erase(links_.begin());
  links_[++last_link_] = std::move(link);
  return sys::format("http://127.0.0.1:{}/object/{}", plan::lfs_port, last_link_);
}

std::string Lfs::judged_batch(const json::object& asked, const plan::GitRemote& remote, bool& writes) const {
  writes = text_at(asked, "operation") != "download";
  const std::string ref = text_at(object_at(asked, "ref"), "name");
  if (writes) check_takes_pushes(remote);
  if (writes && !ref.empty() && !git::is_permitted_ref(ref, context_.plan.lending.push_patterns)) {
    git::Push push{.state = git::Push::State::complete};
    push.updates.push_back({.to = "any", .ref = ref.substr(0, 200)});
    throw Refused({.reason = "a push was refused: " +
                             git::find_objection(push, context_.plan.lending.push_patterns).value_or("")});
  }
  json::object judged{{"operation", writes ? "upload" : "download"}, {"transfers", json::array({"basic"})}};
  for (const char* key : {"objects", "ref", "hash_algo"}) {
    if (asked.contains(key)) judged[key] = asked.at(key);
  }
  return plan::json_line(judged);
}

Task<Lfs::Link> Lfs::find_api(uint32_t remote, bool writes, bool renews) {
  const plan::GitRemote& planned = context_.plan.lending.remotes.at(remote);
  Link api;
  if (planned.uses_ssh) {
    const std::string operation = writes ? "upload" : "download";
    const Vault::Result result = co_await vault_.run(Vault::Kind::lfs_login, remote, operation);
    if (result.status != 0)
      throw http::BadMessage(404, "the server offers no LFS over https: " + result.errors.substr(0, 300));
    api = link_in(object_in(result.text));
    if (api.target.ends_with('/')) api.target.pop_back();
  } else {
    SmartHttp::Password password = git_.password(remote);
    if (renews) password = co_await git_.ask_for_password(remote);
    api.place = {planned.host, planned.port};
    api.target = planned.path + (planned.path.ends_with(".git") ? "" : ".git") + std::string(lfs_root);
    if (!password.authorization.empty()) api.fields.set(beast::field::authorization, password.authorization);
    api.secrets = password.secrets;
  }
  api.credential = credential_name(planned, writes);
  co_return api;
}

std::string Lfs::with_own_links(const std::string& batch, const Link& api) {
  const json::object given = object_in(batch);
  const json::value* listed = given.if_contains("objects");
  json::array objects;
  for (const auto& item : listed != nullptr ? listed->as_array() : json::array()) {
    const json::object& object = item.as_object();
    json::object shown{{"authenticated", true}};
    for (const char* key : {"oid", "size", "error"}) {
      if (object.contains(key)) shown[key] = object.at(key);
    }
    const json::object actions = object_at(object, "actions");
    for (const auto& [name, method] :
         {std::pair{"download", beast::verb::get}, {"upload", beast::verb::put}, {"verify", beast::verb::post}}) {
      if (!actions.contains(name)) continue;
      Link link = link_in(object_at(actions, name));
      link.method = method;
      link.credential = api.credential;
      const bool is_apis_host = link.place.host == api.place.host && link.place.port == api.place.port;
      const bool is_authenticated = object.contains("authenticated") && object.at("authenticated") == true;
      if (is_apis_host && !is_authenticated && link.fields.count(beast::field::authorization) == 0 &&
          api.fields.count(beast::field::authorization) > 0)
        link.fields.set(beast::field::authorization, api.fields[beast::field::authorization]);
      link.secrets.insert(link.secrets.end(), api.secrets.begin(), api.secrets.end());
      if (!shown.contains("actions")) shown["actions"].emplace_object();
      shown["actions"].get_object()[name] = json::object{{"href", hand_out(std::move(link))}};
    }
    objects.push_back(std::move(shown));
  }
  return plan::json_line(json::object{{"transfer", "basic"}, {"objects", std::move(objects)}});
}

Task<bool> Lfs::serve(Forwarder& connection, Forwarder::Request& request, uint32_t remote, Target target) {
  const plan::GitRemote& planned = context_.plan.lending.remotes.at(remote);
  const LoggedConnection& logged = connection.logged();
  logged.aim_at(planned.host, planned.port == 0 ? 22 : planned.port);
  logged->needs_host_rule = false;
  const beast::verb method = request.get().method();
  const std::string route = std::string(request.get().method_string()) + " " + target.path;
  const bool is_batch = route == "POST /info/lfs/objects/batch";
  bool writes = route == "POST /info/lfs/locks/verify";
  if (!is_batch && !writes && route != "GET /info/lfs/locks")
    throw Refused({.reason = "a sandbox can move LFS objects and list locks, but not change them"});
  if (writes) check_takes_pushes(planned);
  std::string body(co_await connection.read_whole(request, size_t{1} << 20));
  if (is_batch) body = judged_batch(object_in(body), planned, writes);

  Link api;
  UpstreamAnswer answer;
  for (const bool renews : {false, true}) {
    api = co_await find_api(remote, writes, renews);
    UpstreamCall call{
        api.place, api.target + target.path.substr(lfs_root.size()) + (method == beast::verb::get ? target.query : ""),
        method, api.fields, method == beast::verb::get ? "" : body};
    call.fields.set(beast::field::accept, lfs_type);
    call.fields.set(beast::field::content_type, lfs_type);
    if (!api.secrets.empty()) logged.count_use(api.credential);
    answer = co_await fetch(context_, logged, vault_.trust(context_.plan.lending.git_ca_file), std::move(call));
    if (answer.status != 401) break;
  }
  if (answer.status == 401) throw http::BadMessage(403, api.place.host + " refused your credentials for LFS");
  if (is_batch && answer.status / 100 == 2) answer.body = with_own_links(answer.body, api);
  connection.withhold(request, api.secrets);
  co_return co_await connection.reply(request, std::move(answer));
}

Task<bool> Lfs::carry(Forwarder& connection, Forwarder::Request& request, uint64_t number) {
  auto& header = request.get();
  const auto known = links_.find(number);
  if (known == links_.end() || known->second.method != header.method())
    throw http::BadMessage(404, "that LFS link is not known");
  const Link link = known->second;
  const LoggedConnection& logged = connection.logged();
  logged.aim_at(link.place.host, link.place.port);
  logged->needs_host_rule = false;
  // Only the object itself is the command's to choose.
  for (auto field = header.begin(); field != header.end();) {
    const bool stays = field->name() == beast::field::expect || field->name() == beast::field::user_agent;
    field = stays ? std::next(field) : header.erase(field);
  }
  beast::fields fields = link.fields;
  fields.set(beast::field::host, host_field(link.place.host, link.place.port, 443));
  if (link.method == beast::verb::post) fields.set(beast::field::accept, lfs_type);
  if (link.method != beast::verb::get && fields.count(beast::field::content_type) == 0)
    fields.set(beast::field::content_type, link.method == beast::verb::post ? lfs_type : "application/octet-stream");
  connection.withhold(request, link.secrets);
  const Destination destination{.host = link.place.host, .port = link.place.port, .is_intercepted = true};
  co_await connection.connect(destination, &vault_.trust(context_.plan.lending.git_ca_file));
  logged.count_use(link.credential);
  const auto response = co_await connection.ask(request, link.target, std::move(fields));
  auto& answer = response->get();
  if (answer.result_int() / 100 == 3 && answer.count(beast::field::location) > 0) {
    const std::string location = answer[beast::field::location];
    const std::string own = "https://" + rules::host_port_text(link.place.host, link.place.port);
    json::object action;
    action["href"] = location.starts_with('/') ? own + location : location;
    Link next = link_in(action);
    if (next.place.host == link.place.host && next.place.port == link.place.port) next.fields = link.fields;
    next.secrets = link.secrets;
    next.secrets.push_back(location.substr(std::min(location.find('?'), location.size())));
    next.method = link.method;
    next.credential = link.credential;
    connection.withhold(request, next.secrets);
    answer.set(beast::field::location, hand_out(std::move(next)));
  }
  co_return co_await connection.pass_response(request, *response);
}

}  // namespace hutch::gateway
