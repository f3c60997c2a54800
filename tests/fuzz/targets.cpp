#include "targets.h"

#include <sys/mman.h>

#include <algorithm>

#include "../unit/made_up_host.h"
#include "bwrap/translate.h"
#include "gateway/credentials/aws_rules.h"
#include "gateway/credentials/aws_signature.h"
#include "gateway/credentials/github_rules.h"
#include "gateway/credentials/scrubbing.h"
#include "gateway/dns/packets.h"
#include "gateway/editor/acp_messages.h"
#include "gateway/editor/ide_messages.h"
#include "gateway/mcp/messages.h"
#include "gateway/packages/installs.h"
#include "gateway/packages/listings.h"
#include "gateway/proxy/client_hello.h"
#include "gateway/ssh/messages.h"
#include "git/config_merge.h"
#include "git/history_proof.h"
#include "git/ignore.h"
#include "git/index.h"
#include "git/push.h"
#include "git/refs.h"
#include "git/remotes.h"
#include "hazards/table.h"
#include "inspect/mount_table.h"
#include "ipc/messages.h"
#include "ipc/watch_messages.h"
#include "planner/network/aws_profiles.h"
#include "reader/conversations.h"
#include "reader/edits.h"
#include "reader/screen.h"
#include "runner/api/api_error.h"
#include "runner/e2b/framing.h"
#include "settings/dotenv.h"
#include "settings/hooks.h"
#include "settings/referrals.h"
#include "settings/secrets.h"
#include "settings/server_definitions.h"
#include "settings/server_values.h"
#include "settings/servers.h"
#include "settings/shapes.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/terminal_filter.h"

namespace hutch::fuzz {
namespace {

void require(bool condition, const char* rule) {
  if (!condition) throw std::logic_error(rule);
}

void dns(const std::string& input) {
  const auto query = gateway::parse_dns_query(input);
  if (!query) return;
  const std::string answer = gateway::dns_answer(*query, gateway::DnsCode::ok, sys::Address::v4(1));
  require(answer.size() <= 512 && answer.starts_with(input.substr(0, 2)),
          "an answer fits a packet and has the query's id");
}

void client_hello(const std::string& input) {
  const gateway::ClientHello whole = gateway::inspect_client_hello(input);
  const gateway::ClientHello early = gateway::inspect_client_hello(input.substr(0, input.size() * 3 / 4));
  require(early.state == gateway::ClientHello::State::incomplete ||
              (early.state == whole.state && early.server_name == whole.server_name),
          "more input never changes a verdict");
}

void host_rules(const std::string& input) {
  if (const auto rule = rules::HostRule::parse(input)) {
    const auto again = rules::HostRule::parse(rule->text());
    require(again && again->host == rule->host && again->port == rule->port, "a rule's text is the same rule");
  }
  if (const auto host = rules::canonical_host(input)) {
    require(rules::canonical_host(*host) == host && sys::shell_word(*host) == *host,
            "a canonical host is stable and safe to paste");
  }
  if (const auto range = rules::AddressRange::parse(input))
    require(range->contains(range->network), "a range holds its first address");
  if (const auto path = rules::normal_request_path(input)) {
    require(rules::normal_request_path(*path) == path && sys::is_plain_text(*path),
            "a normal path is stable and plain");
  }
  if (const auto route = rules::Route::parse(input)) (void)route->matches("GET", "/v1/a/b");
}

void mountinfo(const std::string& input) {
  const inspect::MountTable table(input);
  for (const auto& point : table.mount_points()) (void)table.locate(point);
  require(table.dominant_prefix().second <= table.size(), "a prefix holds no more mounts than there are");
}

void bwrap_arguments(const std::string& input) {
  constexpr int data_fd = 200;
  const Strings words = sys::split(input, '\n');
  // A lower number could name a descriptor of the fuzzer's, which would be read and closed.
  if (std::ranges::any_of(words,
                          [&](const auto& word) { return sys::parse_number<int>(word).value_or(data_fd) < data_fd; }))
    return;
  const sys::Fd data(::memfd_create("data", 0));
  sys::write_all(data.get(), sys::join(Strings(words.rbegin(), words.rend()), std::string(1, '\0')));
  ::lseek(data.get(), 0, SEEK_SET);
  ::dup2(data.get(), data_fd);
  try {
    bwrap::Invocation invocation;
    bwrap::translate(words, invocation);
    for (const auto& step : invocation.plan.view.steps)
      require(step.target.text().starts_with('/'), "every target is absolute");
  } catch (const sys::Error& error) {
    require(*error.what() != '\0', "a refusal has a reason");
  }
  ::close(data_fd);
}

template <class Message>
void round_trip(const std::string& input) {
  std::string bytes;
  try {
    bytes = ipc::encode(ipc::decode<Message>(input));
  } catch (const sys::Error&) {
    return;
  }
  require(ipc::encode(ipc::decode<Message>(bytes)).size() == bytes.size(), "a message survives a round trip");
}

void messages(const std::string& input) {
  for (const auto check :
       {round_trip<ipc::InitMessage>, round_trip<ipc::SpawnMessage>, round_trip<ipc::SessionMessage>,
        round_trip<ipc::AnswerMessage>, round_trip<ipc::BrokerMessage>, round_trip<ipc::GatewayMessage>,
        round_trip<ipc::ControlMessage>, round_trip<ipc::EngineMessage>, round_trip<ipc::WatchMessage>})
    check(input);
}

void git_index(const std::string& input) {
  planner::MadeUpHost host;
  const sys::Path index("/r/.git/index");
  host.add_file(index, input);
  host.add_file("/r/.git/half", input.substr(0, input.size() / 2));
  const Strings paths = git::paths_in_index(host, index);
  for (const auto& link : git::gitlinks_in_index(host, index))
    require(std::ranges::binary_search(paths, link), "a gitlink is among the paths");
  if (!paths.empty()) git::find_in_index(host, index, paths.back());
  require(git::entries_that_differ(host, index, index).value_or(Strings{}).empty(), "an index is the same as itself");
  git::entries_that_differ(host, index, sys::Path("/r/.git/half"));
}

void git_refs(const std::string& input) {
  planner::MadeUpHost host;
  for (const char* name : {"packed-refs", "refs/heads/a", "HEAD", "worktrees/w/gitdir"})
    host.add_file(sys::join_path("/r", name), input);
  for (const auto& [name, id] : git::read_refs(host, sys::Path("/r"))) {
    require(sys::Path("/r/" + name).is_within(sys::Path("/r/refs")), "no ref leads out of its folder");
    require(id.size() == 40 || id.size() == 64, "each has an object's id");
  }
  git::work_trees_of(host, sys::Path("/r"));
}

void git_ignore(const std::string& input) {
  planner::MadeUpHost host;
  const sys::Path top("/r");
  host.add_file("/r/.gitignore", input + "\n!kept\n");
  git::IgnoredDirectories rules(host, top);
  for (const auto& line : sys::split(input.substr(0, 300), '\n')) {
    const sys::Path path = top / ("./" + line.substr(0, line.find('\0')));
    if (path != top && path.is_within(top)) rules.ignores(path, line.size() % 2 == 0);
    require(line.starts_with(hazards::hazard_above(line)), "a hazard is at or above its path");
  }
  require(!rules.ignores(top / "kept", false), "the last rule wins");
}

void settings_merge(const std::string& input) {
  std::vector<settings::Document> sides;
  for (const auto& line : sys::split(input, '\n')) {
    if (auto document = settings::parse_document(line, settings::Format::json)) sides.push_back(std::move(*document));
  }
  if (sides.size() < 3) return;
  settings::Document copy = sides[2];
  settings::carry_changes(sides[0], sides[0], copy);
  require(copy == sides[2], "where the host has changed nothing, the copy stays");
  copy = sides[0];
  settings::carry_changes(sides[0], sides[1], copy);
  require(copy == sides[1], "a copy that the command has left alone follows the host");
  settings::carry_changes(sides[0], sides[1], sides[2]);
  const Strings texts = sys::split(input, '\n');
  for (const auto format : {settings::Format::json, settings::Format::other}) {
    reader::carry_edits(format, texts[0], texts[1], texts[2]);
    const auto kept = reader::carry_edits(format, texts[0], texts[1], texts[1]);
    require(!kept || *kept == texts[0] || format == settings::Format::other, "what the command has left alone stays");
  }
  settings::fill_in(sides[2], sides[0]);
  settings::find_servers(sides[2]);
}

void referrals(const std::string& input) {
  for (const auto& path : settings::includes_in(input)) require(sys::is_plain_text(path), "an include can be shown");
  for (const auto& words : settings::commands_of_script(input, "/home/user"))
    require(!words.empty(), "a command has a name");
}

void conversations(const std::string& input) {
  const std::string masked = reader::mask_conversation(input, reader::secrets_in_dotenv(input));
  require(masked.empty() || masked.ends_with('\n'), "an agent can add its next line");
  for (const auto& line : sys::split(reader::disarm_conversation(input), '\n')) {
    const auto record = settings::parse_document(line, settings::Format::json);
    require(!record || settings::value_at(*record, {"permissionMode"}).is_null(), "no permission goes out");
  }
}

void terminal_input(const std::string& input) {
  sys::EscapeParser parser;
  for (const char byte : input) {
    if (const auto token = parser.feed(byte); token != sys::EscapeParser::Token::none)
      sys::key_of(token, parser.text());
  }
  reader::Screen screen;
  for (size_t at = 0; at < input.size(); at += 16) {
    screen.follow(input.substr(at, 16));
    const auto size = static_cast<unsigned char>(input[at]);
    if (size >= 0xC0) screen.resize(1 + (size & 7), 1 + (3 * ((size >> 3) & 7)));
  }
  sys::TerminalFilter filter;
  const std::string drawn = screen.enter() + screen.show_notice("!") + screen.leave() + screen.uncover();
  static_cast<void>(filter.output(drawn.substr(0, drawn.rfind("\x1b[?25"))));
  require(!screen.is_between_tokens() || filter.notes().empty(), "a drawing only draws");
}

void git_config(const std::string& input) {
  for (const auto& item : git::parse_config(input)) {
    const auto again = git::parse_config(git::config_text({{.key = "a.b", .value = item.value}}));
    require(again.size() == 1 && again[0].key == "a.b" && again[0].value == item.value,
            "a value that is written reads back the same, and adds no key");
  }

  const std::string host = "[remote \"origin\"]\n\turl = https://a.example/r\n[core]\n\tbare = false\n";
  const git::Values before = git::values_of(git::parse_config(host));
  const git::Verdict verdict = git::judge_changes(before, git::values_of(git::parse_config(host + input)), before,
                                                  before, [](const std::string&) { return false; });
  const git::Values after = git::values_of(git::parse_config(git::with_changes(host, verdict.harmless)));
  require(git::changes_between(before, after) == verdict.harmless, "exactly what was judged harmless lands");
  require(after.at("remote.origin.url") == before.at("remote.origin.url"), "a remote stays where it is");
  git::with_changes(input, git::values_of(git::parse_config(input.substr(0, input.size() / 2))));
}

void git_push(const std::string& input) {
  const Strings patterns{"refs/heads/agent/*"};
  const git::Push push = git::inspect_push(input);
  const git::Push early = git::inspect_push(input.substr(0, input.size() * 3 / 4));
  require(early.state == git::Push::State::incomplete ||
              (early.state == push.state && early.updates.size() == push.updates.size()),
          "more input never changes a verdict");
  const auto objection = git::find_objection(push, patterns);
  if (objection)
    require(git::declining_report(push, patterns, *objection).ends_with("0000"), "a report ends in a flush");
  for (const auto& update : push.updates) {
    require(objection || (update.ref.starts_with("refs/heads/agent/") && update.ref.find("..") == std::string::npos &&
                          !update.deletes()),
            "only permitted refs pass");
  }
  git::is_signable(input);
  if (const auto url = git::parse_url(input)) {
    const std::string words = url->user + url->host + url->path;
    require(words.find_first_of("'\"`$; \n") == std::string::npos && url->host[0] != '-', "a URL is safe in a command");
  }
}

void ssh_agent(const std::string& input) {
  const gateway::AgentRequest request = gateway::parse_agent_request(input);
  if (request.kind == gateway::AgentRequest::Kind::other) return;
  require(gateway::parse_agent_request(input + '\0').kind == gateway::AgentRequest::Kind::other,
          "nothing may follow a message");
  require(request.kind != gateway::AgentRequest::Kind::login || input.find("ssh-connection") != std::string::npos,
          "only a login is signed");
  gateway::is_ssh_signature(request.host_key, request.signature, request.session);
}

void github_query(const std::string& input) {
  gateway::graphql::ParsedQuery document;
  try {
    document = gateway::graphql::parse(input, {{"name", "shop"}, {"input", {{"subjectId", "I"}}}});
    gateway::judge_github_document(document, {"acme/shop"});
  } catch (const sys::Error&) {
    return;
  }
  for (const auto& operation : document.operations) {
    for (const auto& field : operation.selections) {
      require(operation.name == "query" || field.kind != gateway::graphql::Selected::Kind::field ||
                  sys::is_one_of(field.name, {"addComment", "addPullRequestReview", "createPullRequest"}),
              "only three mutations pass");
    }
  }
}

void package_listings(const std::string& input) {
  using namespace gateway;
  const plan::Registry registry{.server = {.host = "r.example"}, .path = "/top/"};
  const Link page = Link::below(registry, "lib/");
  const Cutoff cutoff = plan::parse_time("2025-01-01");
  const std::array<std::function<Listing(std::string_view)>, 4> readers{
      [&](auto text) { return read_packument(text, page, registry, "lib", cutoff); },
      [&](auto text) { return read_simple_page(text, page, true, cutoff); },
      [&](auto text) { return read_simple_page(text, page, false, cutoff); },
      [&](auto text) { return read_crate_index(text, page, "https://d.example/{prefix}/{crate}", cutoff); }};
  for (const auto& read : readers) {
    try {
      for (const auto& release : read(read(input).text).releases)
        require(release.exists_before(cutoff), "a listing that was written anew has only what is old enough");
    } catch (const sys::Error&) {
      continue;
    }
  }
  may_point_elsewhere(input, registry.url());
  try {
    require(inflated(input, 4096).size() <= 4096, "inflating keeps to its limit");
  } catch (const sys::Error& error) {
    require(*error.what() != '\0', "a refusal says why");
  }
}

void package_requests(const std::string& input) {
  using enum plan::Ecosystem;
  const plan::Registry registry{.server = {.host = "r.example"}, .path = "/top/"};
  const gateway::Link link = gateway::Link::at(registry.server, input);
  gateway::npm_package_of(input);
  gateway::python_file_of(input);
  gateway::crates_of(input, input.substr(input.size() / 2));
  if (const auto next = gateway::Link::below(registry, "lib").follow(input))
    require(next->text().find_first_of(" \r\n") == std::string::npos, "a link stays on its request's line");
  const auto path = link.within(registry);
  for (const auto ecosystem : {npm, python, cargo, go, go_checksums, ruby, maven}) {
    if (!path || !gateway::install_at(ecosystem, *path, link.query)) continue;
    const std::string sent = gateway::Link::below(registry, *path).path;
    require(sys::normal_path(sent + "/x").starts_with(registry.path), "an install stays below its registry");
  }
}

void scrubbing(const std::string& input) {
  const std::string secret = "secret/0123";
  gateway::Scrubber stream({secret});
  const size_t step = input.empty() ? 1 : (static_cast<unsigned char>(input[0]) % 7) + 1;
  std::string output;
  for (size_t at = 0; at < input.size(); at += step)
    output += stream(std::string_view(input).substr(at, step), at + step >= input.size());
  require(output.size() == input.size() && output.find(secret) == std::string::npos,
          "a stream keeps its length, and loses the secret");
  try {
    require(gateway::WebSocketScrubber(stream)(input, false).size() <= input.size() + (input.size() / 8),
            "frames don't grow");
  } catch (const sys::Error& error) {
    require(*error.what() != '\0', "a refusal has a reason");
  }
}

void settings_files(const std::string& input) {
  using settings::Format;
  for (int index = 0; index <= static_cast<int>(Format::other); ++index) {
    const auto format = static_cast<Format>(index);
    const auto filtered = settings::without_secrets(input, format);
    require(filtered.content || !filtered.withheld.empty(), "what stays out is named");
    require(!filtered.withheld.empty() || filtered.content == input, "a file with no secret is unchanged");
    require(!filtered.content || !is_structured(format) || parse_document(*filtered.content, format),
            "a filtered document is still valid");
    require(!filtered.content || format != Format::other ||
                std::ranges::count(*filtered.content, '\n') == std::ranges::count(input, '\n'),
            "a script keeps its lines");
  }
  const std::string real = input.substr(0, input.size() / 2);
  const std::string shown = settings::masked_dotenv(real).content.value_or("");
  require(settings::judge_dotenv_edits(real, shown, shown).added.empty(), "a copy that nobody edited adds nothing");
  settings::judge_dotenv_edits(real, shown, input.substr(real.size()));
}

void terminal_output(const std::string& input) {
  const std::string whole = sys::TerminalFilter().output(input);
  sys::TerminalFilter filter;
  std::string pieces;
  for (const char& byte : input) pieces += filter.output({&byte, 1});
  require(whole == pieces, "where the output is cut makes no difference");
  std::string bare = whole;
  std::erase_if(bare, [](unsigned char c) { return (c < ' ' && c != 0x1B) || c == 0x7F; });
  require(bare.find("\x1b]52;") == std::string::npos && whole.find("\xC2\x9D") == std::string::npos,
          "nothing reaches the clipboard");
}

void git_evidence(const std::string& input) {
  const auto first_bytes = [](std::string_view object, size_t size) { return std::string(object.substr(7, size)); };
  const std::string tip(40, 'a');
  require(!git::proves_descent(input, tip, std::string(40, 'b'), first_bytes), "a commit counts only under its own id");
  git::PushReport report;
  size_t settled = 0;
  for (const char& byte : input) settled += report.take({&byte, 1}).size();
  require(settled == git::PushReport().take(input).size(), "where the report is cut makes no difference");
}

// What each reader makes of `input` when that comes in pieces of `size` bytes.
std::array<std::string, 3> unframed(const std::string& input, size_t size) {
  namespace e2b = runner::e2b;
  std::array<std::string, 3> found;
  const auto read = [&](std::string& into, const e2b::Sink& feed, const std::function<void()>& finish) {
    try {
      for (size_t at = 0; at < input.size(); at += size) feed(std::string_view(input).substr(at, size));
      finish();
    } catch (const runner::ApiError& error) {
      require(error.status / 100 == 4, "bad framing is the client's fault");
      into = "refused";
    }
  };
  e2b::EnvelopeReader envelopes;
  read(
      found[0], [&](auto piece) { envelopes.feed(piece, [&](auto message) { found[0] += e2b::envelope(message); }); },
      [&] { envelopes.finish(); });
  e2b::FormReader form(
      "multipart/form-data; boundary=b", [&](const auto& part) { found[1] += part.name + part.file_name; },
      [&](auto data) { found[1] += data; });
  read(found[1], [&](auto piece) { form.feed(piece); }, [&] { form.finish(); });
  e2b::Gzip gzip(e2b::Gzip::Way::unpack);
  const e2b::Sink keep = [&](auto data) { found[2] += data; };
  read(found[2], [&](auto piece) { gzip.feed(piece, keep); }, [&] { gzip.finish(keep); });
  return found;
}

void mcp_messages(const std::string& input) {
  const std::string secret = "the-secret-value";
  const gateway::McpFilter filter("shop", {.allowed = {{"peek"}}}, {secret});
  if (std::string message = input; !filter.refusal_of(message)) {
    const auto read = settings::parse_document(message, settings::Format::json).value_or(nullptr);
    require(message.find_first_of("\r\n") == std::string::npos, "a message that passes is one line");
    require(
        settings::value_at(read, {"method"}) != "tools/call" || settings::value_at(read, {"params", "name"}) == "peek",
        "only a permitted tool is called");
  }
  require(!settings::holds(filter.shown(input), secret), "no secret is shown");
  const auto events_in = [&](size_t piece) {
    gateway::EventFilter events(filter.scrubber,
                                [&](const std::string&, std::string data) { return filter.shown(std::move(data)); });
    std::string output;
    for (size_t at = 0; at < input.size(); at += piece)
      output += events(std::string_view(input).substr(at, piece), false);
    return output + events("", true);
  };
  const std::string whole = events_in(input.size() + 1);
  require(whole == events_in(3) && !settings::holds(whole, secret),
          "a stream is the same wherever it is cut, and has no secret");
}

// What an agent says to its editor, in both protocols. Each line is a message, and is heard from both sides.
void editor_messages(const std::string& input) {
  const plan::EditorScope scope{.project = sys::Path("/project"), .concealed = {sys::Path("/project/.env")}};
  gateway::AcpFilter acp(scope, [](const std::string&) { return "{}"; }, std::identity());
  gateway::IdeFilter ide([&](const std::string& path, bool) { return scope.shows(path) ? path : ""; });
  const auto text_at = [](const std::string& message, std::initializer_list<std::string_view> keys) {
    return settings::as_text(
        settings::value_at(settings::parse_document(message, settings::Format::json).value_or(nullptr), keys));
  };
  for (const auto& line : sys::split(input, '\n')) {
    acp.from_editor(line);
    const std::string spoken = acp.from_agent(line).onward;
    const std::string method = text_at(spoken, {"method"});
    require(spoken.find_first_of("\r\n") == std::string::npos, "a message that passes is one line");
    require(!method.starts_with("fs/") && !method.starts_with("terminal/") && !method.starts_with('_'),
            "no service of the editor's is called");
    const std::string call = ide.from_agent(line).onward;
    const std::string changed = text_at(call, {"params", "arguments", "new_file_path"});
    require(text_at(call, {"method"}) != "tools/call" ||
                (text_at(call, {"params", "name"}) != "executeCode" &&
                 (sys::is_one_of(changed, {"", "/dev/null"}) || scope.shows(changed))),
            "the editor runs no code, and changes only the project");
    const std::string news = ide.from_editor(line).onward;
    const std::string selected = text_at(news, {"params", "filePath"});
    require(text_at(news, {"method"}) != "selection_changed" || selected.empty() || scope.shows(selected),
            "a selection is in the project");
  }
}

void links(const std::string& input) try {
  const plan::Link link = plan::Link::parse(input);
  require(sys::lowercase(input).starts_with("http") && sys::printable(input) == input, "a link is plain http");
  require(!link.is_local() || plan::Link::parse(link.on_port(1)).port == 1, "a link inside can move to another port");
} catch (const sys::Error&) {
  return;
}

void aws_requests(const std::string& input) {
  if (const auto form = gateway::parse_form(input)) {
    const std::string signed_query = gateway::canonical_query(*form);
    require(gateway::canonical_query(gateway::parse_form(signed_query).value()) == signed_query,
            "a query reads as it was signed");
    plan::Relay relay;
    relay.cloud = {.kind = plan::Relay::Cloud::Kind::aws, .service = "sts", .actions = {"Get*"}};
    gateway::judge_for_aws({.method = "POST", .path = "/", .query = *form, .headers = *form}, input, relay);
  }
  if (gateway::without_escapes(input)) {
    const std::string path = gateway::canonical_s3_path(input);
    require(gateway::canonical_s3_path(path) == path, "a path reads as it was signed");
  }
  planner::read_aws_profile(input, "default");
}

void mcp_definitions(const std::string& input) try {
  const auto server = settings::parse_document(input, settings::Format::json);
  if (!server || !server->is_object()) return;
  const auto lookup = [](const std::string& name) {
    return name == "TOKEN" ? std::optional<std::string>("s3cr3t-9f8e7d6c5b4a") : std::nullopt;
  };
  const auto definition = settings::read_server(*server, static_cast<settings::Dialect>(input.size() % 4), {});
  settings::fill_in_server(definition, lookup);
  const auto harmless = settings::fill_in_harmless(definition, lookup);
  require(
      settings::holds(input, "s3cr3t") || !settings::holds(sys::join(harmless.command, " ") + harmless.url, "s3cr3t"),
      "a variable's secret is never shown");
} catch (const sys::Error&) {
  return;  // It stays inside.
}

void e2b_framing(const std::string& input) {
  const auto whole = unframed(input, input.size() + 1);
  require(whole == unframed(input, 1) && whole == unframed(input, 7), "where the input is cut makes no difference");
}

}  // namespace

std::map<std::string, void (*)(const std::string&)> targets() {
  return {{"dns", dns},
          {"client_hello", client_hello},
          {"host_rules", host_rules},
          {"mountinfo", mountinfo},
          {"bwrap_arguments", bwrap_arguments},
          {"messages", messages},
          {"git_config", git_config},
          {"git_index", git_index},
          {"git_refs", git_refs},
          {"git_ignore", git_ignore},
          {"settings_merge", settings_merge},
          {"referrals", referrals},
          {"conversations", conversations},
          {"terminal_input", terminal_input},
          {"git_push", git_push},
          {"git_evidence", git_evidence},
          {"terminal_output", terminal_output},
          {"ssh_agent", ssh_agent},
          {"github_query", github_query},
          {"package_listings", package_listings},
          {"package_requests", package_requests},
          {"scrubbing", scrubbing},
          {"editor_messages", editor_messages},
          {"links", links},
          {"aws_requests", aws_requests},
          {"mcp_messages", mcp_messages},
          {"mcp_definitions", mcp_definitions},
          {"e2b_framing", e2b_framing},
          {"settings_files", settings_files}};
}

}  // namespace hutch::fuzz
