#include "runner/templates/routes.h"

#include "runner/e2b/descriptions.h"
#include "runner/templates/start.h"

namespace hutch::runner::templates {
namespace {

using Tags = std::vector<Catalog::Record>;

[[noreturn]] void refuse_unknown_template() {
  throw ApiError(404, "not_found", "there is no such template or snapshot");
}

boost::json::object build_summary(const Catalog::Record& tagged) {
  const Fields details = Fields(tagged).part("extra");
  const std::string time = Fields(tagged).text("startedAt");
  return {{"buildID", details.text("buildID")},
          {"cpuCount", details.number("cpuCount", 0)},
          {"memoryMB", details.number("memoryMB", 0)},
          {"diskSizeMB", 0},
          {"envdVersion", e2b::envd_version},
          {"createdAt", time},
          {"updatedAt", time}};
}

// `tags` are one template's, oldest first.
boost::json::object template_summary(const Tags& tags) {
  const Fields details = Fields(tags.back()).part("extra");
  std::set<std::string> builds;
  for (const auto& tagged : tags) builds.insert(Fields(tagged).part("extra").text("buildID"));
  boost::json::object summary = build_summary(tags.back());
  summary["createdAt"] = Fields(tags.front()).text("startedAt");
  summary.insert({{"templateID", details.text("templateID")},
                  {"aliases", json_of(Strings{details.text("template")})},
                  {"names", json_of(Strings{details.text("template")})},
                  {"public", false},
                  {"buildStatus", "ready"},
                  {"buildCount", builds.size()},
                  {"spawnCount", 0},
                  {"lastSpawnedAt", nullptr},
                  {"createdBy", nullptr}});
  return summary;
}

}  // namespace

Routes::Routes(e2b::Sandboxes& sandboxes, e2b::Snapshots& snapshots, e2b::Peers& peers)
    : catalog(sandboxes, snapshots),
      service_(sandboxes.service),
      snapshots_(snapshots),
      peers_(peers),
      uploads_(sandboxes.service, peers),
      builds_(sandboxes, snapshots, catalog, uploads_) {
  sandboxes.after_boot = [&sandboxes](const e2b::Inside& sandbox) { start_guest(sandboxes, sandbox); };
}

http::Server::Options Routes::with_uploads(const http::Server::Options& others) {
  http::Server::Options options = others;
  options.screen = [others](const Request& request) {
    return Uploads::is_upload(request) ? http::Server::Screening{.leaves_body = true} : others.screen(request);
  };
  options.handle = [this, others](const Request& request, http::Stream& connection) -> std::optional<Reply> {
    if (!Uploads::is_upload(request)) return others.handle(request, connection);
    try {
      return uploads_.receive(request, connection);
    } catch (const std::exception&) {
      return connection.has_begun() ? std::nullopt : std::optional(e2b::rest_error(current_error()));
    }
  };
  return options;
}

std::optional<Reply> Routes::answer(const Strings& path, const Request& request) {
  const auto is = [&](const char* method, const Strings& pattern) {
    return request.method == method && std::ranges::equal(path, pattern, [](const auto& part, const auto& wanted) {
             return wanted == "*" || part == wanted;
           });
  };
  if (is("GET", {})) return list();
  if (is("POST", {}) && request.path.at(0) == "v3") return order_build(request);
  if (is("POST", {"tags"}) || (is("DELETE", {"tags"}) && !request.body.empty())) return change_tags(request);
  if (is("GET", {"aliases", "*"})) return find_alias(path[1], request);
  if (is("DELETE", {"*"})) return remove(path[0], request);
  if (is("GET", {"*"}) || is("GET", {"*", "tags"})) return describe(Reference::parse(path[0]), path.size() == 2);
  if (is("GET", {"*", "files", "*"})) {
    return at_home(Reference::parse(path[0]), request,
                   [&] { return json_reply(201, uploads_.link(path[2], request)); });
  }
  if (is("POST", {"*", "builds", "*"}) || is("GET", {"*", "builds", "*", "*"})) return answer_for_build(path, request);
  return std::nullopt;
}

// All runners rank each other alike for one template, so its uploads, builds and cached steps meet on one of them.
Reply Routes::at_home(const Reference& reference, const Request& request, const std::function<Reply()>& here) const {
  const auto rank = [id = reference.id()](const std::string& runner) { return hex_digest(id + runner); };
  std::vector<Member> members = peers_.around(request);
  std::ranges::sort(members, {}, [&](const Member& member) { return rank(member.name); });
  for (const auto& member : members) {
    if (rank(member.name) > rank(service_.name)) break;
    try {
      if (Reply reply = peers_.ask(member, request); reply.status != 503) return reply;
    } catch (const ApiError& error) {
      sys::tell(error.what());
    }
  }
  return here();
}

Reply Routes::order_build(const Request& request) {
  const Fields body(request.body, {});
  const Reference reference = Reference::parse(body.text(body.has("name") ? "name" : "alias"));
  if (reference.is_id()) throw ApiError(400, "bad_request", "that is a template's id; build under its name");
  Strings tags = body.texts("tags");
  if (!reference.tag.empty()) tags.push_back(reference.tag);
  const Order order{.name = reference.name,
                    .tags = tags.empty() ? Strings{default_tag} : checked_tags(tags),
                    .cpus = body.number("cpuCount", 0),
                    .memory_mb = body.number("memoryMB", 0),
                    .free_disk_mb = body.number("minFreeDiskMb", 0)};
  return at_home(reference, request, [&] {
    catalog.check_free_for_template(order.name);
    const auto build = builds_.add(order);
    return json_reply(202, {{"templateID", build->template_id},
                            {"buildID", build->id},
                            {"aliases", json_of(Strings{order.name})},
                            {"names", json_of(Strings{order.name})},
                            {"tags", json_of(order.tags)},
                            {"public", false}});
  });
}

std::optional<Reply> Routes::answer_for_build(const Strings& path, const Request& request) {
  const std::string& id = path.at(2);
  const boost::json::object progress = builds_.progress(id);
  if (progress.empty()) {
    if (const auto owner = peers_.owner(request, {{"build", sys::as_utf8(id)}})) return peers_.ask(*owner, request);
  }
  if (Fields(progress).text("templateID") != Reference::parse(path[0]).id())
    throw ApiError(404, "not_found", "there is no such build, or its runner is away; build again");
  if (path.size() == 3) {
    builds_.start(id, Fields(request.body, {}));
    return Reply{.status = 202, .body = "{}"};
  }
  if (path[3] == "status") return json_reply(200, status_page(progress, request));
  return path[3] == "logs" ? std::optional(json_reply(200, log_page(progress, request))) : std::nullopt;
}

Reply Routes::find_alias(const std::string& name, const Request& request) {
  const auto reference = Reference::try_parse(name);
  const bool is_built =
      reference && !catalog.is_fixed(name) &&
      (catalog.find_tag(*reference) || (reference->tag.empty() && !catalog.tags_of(*reference).empty()));
  if (is_built || catalog.find(name))
    return json_reply(200, {{"templateID", is_built ? reference->id() : name}, {"public", false}});
  if (const auto owner = peers_.owner(request, {{"snapshot", sys::as_utf8(name)}})) return peers_.ask(*owner, request);
  refuse_unknown_template();
}

Reply Routes::list() const {
  std::map<std::string, Tags> by_name;
  for (auto& tagged : catalog.tags()) {
    const std::string name = Fields(tagged).part("extra").text("template");
    by_name[name].push_back(std::move(tagged));
  }
  boost::json::array summaries;
  for (const auto& entry : by_name) summaries.push_back(template_summary(entry.second));
  return json_reply(200, summaries);
}

Reply Routes::describe(const Reference& reference, bool only_tags) const {
  const Tags tags = catalog.tags_of(reference);
  if (tags.empty()) refuse_unknown_template();
  boost::json::array assignments;
  std::map<std::string, boost::json::object> builds;
  for (const auto& tagged : tags) {
    const Fields details = Fields(tagged).part("extra");
    assignments.push_back({{"tag", details.text("tag")},
                           {"buildID", details.text("buildID")},
                           {"createdAt", Fields(tagged).text("startedAt")}});
    builds.emplace(details.text("buildID"), build_summary(tagged)).first->second["status"] = "ready";
  }
  if (only_tags) return json_reply(200, assignments);
  boost::json::object summary = template_summary(tags);
  boost::json::array& listed = summary["builds"].emplace_array();
  for (auto& entry : builds) listed.push_back(std::move(entry.second));
  return json_reply(200, summary);
}

Reply Routes::change_tags(const Request& request) {
  const Fields body(request.body, {});
  const Reference reference = Reference::parse(body.text(request.method == "POST" ? "target" : "name"));
  const Strings tags = checked_tags(body.texts("tags"));
  if (tags.empty()) throw ApiError(400, "bad_request", "name at least one tag");
  if (request.method == "DELETE") {
    if (!catalog.remove_tags(reference, tags) && catalog.tags_of(reference).empty()) refuse_unknown_template();
    return {.status = 204};
  }
  const auto tagged = catalog.find_tag(reference);
  if (!tagged) throw ApiError(404, "not_found", "there is no such built template, or it has no such tag");
  catalog.add_tags(*tagged, tags);
  return json_reply(201, {{"buildID", Fields(*tagged).part("extra").text("buildID")}, {"tags", json_of(tags)}});
}

// Sandboxes and templates that were made from it are not touched.
Reply Routes::remove(const std::string& name, const Request& request) {
  if (catalog.is_fixed(name))
    throw ApiError(403, "forbidden", "this template is the runner's own, and can't be deleted");
  if (snapshots_.remove(name)) return {.status = 204};
  if (const auto owner = peers_.owner(request, {{"snapshot", sys::as_utf8(name)}})) return peers_.ask(*owner, request);
  const auto reference = Reference::try_parse(name);
  if (!reference) refuse_unknown_template();
  return at_home(*reference, request, [&] {
    const bool is_whole = reference->tag.empty();
    const bool has_cancelled = is_whole && builds_.forget(reference->id());
    if (!catalog.remove_tags(*reference, is_whole ? std::nullopt : std::optional(Strings{reference->tag})) &&
        !has_cancelled)
      refuse_unknown_template();
    return Reply{.status = 204};
  });
}

}  // namespace hutch::runner::templates
