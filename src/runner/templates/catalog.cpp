#include "runner/templates/catalog.h"

#include "runner/agents/image_folder.h"
#include "runner/e2b/egress.h"
#include "runner/e2b/interpreter.h"
#include "runner/templates/offers.h"
#include "runner/templates/start.h"

namespace hutch::runner::templates {
namespace {

constexpr std::string_view tag_prefix = "hutch/template/";

std::string snapshot_name_of(const std::string& template_id, const std::string& tag) {
  return sys::format("{}{}/{}", tag_prefix, template_id, tag);
}

std::string detail_of(const Catalog::Record& tagged, const char* name) {
  return Fields(tagged).part("extra").text(name);
}

std::string without_default_tag(const std::string& reference) {
  return reference.ends_with(":default") ? reference.substr(0, reference.rfind(':')) : reference;
}

Source source_of(Catalog::Record snapshot) {
  const Fields fields(snapshot);
  Source source{std::move(snapshot), fields.texts("profiles"), fields.object("policy"), fields.object("e2b")};
  source.settings.emplace("envs", fields.object("envs"));  // Where the first release with snapshots had them.
  return source;
}

}  // namespace

e2b::Snapshots::Record Source::amended_snapshot() const {
  e2b::Snapshots::Record record = snapshot.value();
  record["profiles"] = json_of(profiles);
  record["policy"] = policy;
  record["e2b"] = settings;
  record.erase("envs");
  return record;
}

bool Catalog::is_fixed(const std::string& name) const {
  return name == "base" || name == e2b::interpreter_template ||
         sandboxes_.service.options.listen.templates.contains(name);
}

std::optional<Source> Catalog::find(const std::string& reference) const {
  const auto& operators = sandboxes_.service.options.listen.templates;
  const std::string name = without_default_tag(reference);
  if (operators.contains(name)) return Source{.profiles = {operators.at(name)}};
  if (name == "base") return Source();
  if (name == e2b::interpreter_template) {
    Source source = find("base").value();
    std::ranges::copy(e2b::interpreter_profiles(sandboxes_.service), std::back_inserter(source.profiles));
    source.settings["start"] = Start{.command = e2b::interpreter_start, .ready = e2b::interpreter_ready}.stored();
    return source;
  }
  const auto parsed = Reference::try_parse(reference);
  auto snapshot = parsed ? find_tag(*parsed) : std::nullopt;
  if (!snapshot) snapshot = snapshots_.find(reference);
  return snapshot ? std::optional(source_of(std::move(*snapshot))) : std::nullopt;
}

Source Catalog::get(const std::string& reference) const {
  if (auto source = find(reference)) return std::move(*source);
  throw missing(reference);
}

ApiError Catalog::missing(const std::string& reference) const {
  Strings others;
  const auto parsed = Reference::try_parse(reference);
  for (const auto& tagged : parsed ? tags_of(*parsed) : std::vector<Record>())
    others.push_back(detail_of(tagged, "tag"));
  if (!others.empty()) {
    return {404, "no_such_tag",
            sys::format("the template {} has no tag '{}'; write NAME:TAG with one of: {}", parsed->name,
                        parsed->tag.empty() ? default_tag : parsed->tag, sys::listed(others))};
  }
  return {404, "not_found",
          sys::format("there is no template '{}'; use base or a snapshot, build it, or add `hutch serve --template "
                      "NAME=PROFILE`. An image needs its tag, and `image.source` in the profile of --ceiling",
                      reference.substr(0, 200))};
}

void Catalog::check_free_for_template(const std::string& name) const {
  if (is_fixed(name))
    throw ApiError(409, "conflict", sys::format("the template {} is the runner's own; choose another name", name));
  if (snapshots_.find(name)) throw ApiError(409, "conflict", "a snapshot has that name; delete it, or choose another");
}

void Catalog::check_free_for_snapshot(const std::string& name) const {
  const auto parsed = Reference::try_parse(name);
  if (is_fixed(without_default_tag(name)) || name.starts_with(tag_prefix) || (parsed && find_tag(*parsed)))
    throw ApiError(409, "conflict", "a template has that name; choose another");
}

AgentSpec Catalog::create(const Source& source, AgentSpec spec, std::chrono::seconds timeout) {
  if (source.snapshot) return snapshots_.create(source.amended_snapshot(), std::move(spec), timeout);
  ipc::Labels variables = Fields(spec.e2b).pairs("envs");
  variables.merge(Fields(source.settings).pairs("envs"));
  for (const auto& setting : source.settings) spec.e2b.emplace(setting.key(), setting.value());
  spec.e2b["envs"] = json_of(variables);
  spec.profiles = source.profiles;
  spec.policy = source.policy;
  spec.egress = e2b::egress_of(sandboxes_.service, spec);
  return sandboxes_.create(std::move(spec), timeout);
}

AgentSpec Catalog::create(const std::string& reference, const AgentSpec& spec, std::chrono::seconds timeout) {
  for (auto source = find(reference); source;) {
    try {
      AgentSpec wanted = spec;
      const bool is_template = !source->snapshot || !detail_of(*source->snapshot, "templateID").empty();
      if (is_template && source->settings.contains("start")) wanted.e2b[untouched_key] = true;
      if (is_template && source->snapshot) wanted.e2b[template_layer_key] = Fields(*source->snapshot).text("files");
      return create(*source, std::move(wanted), timeout);
    } catch (const ApiError& error) {
      // A build may have given the tag to another snapshot meanwhile.
      auto now = error.status == 404 ? find(reference) : std::nullopt;
      if (!now || now->snapshot == source->snapshot) throw;
      source = std::move(now);
    }
  }
  // A misspelled template must not fetch a stranger's image of that name.
  const bool can_be_image = reference.find_first_of(":/@") != std::string::npos;
  if (const ApiError error = missing(reference); !can_be_image || std::string_view(error.code) == "no_such_tag" ||
                                                 !is_image_offered(sandboxes_.service, reference))
    throw ApiError(error);
  return create(Source{.policy = policy_for_image(sandboxes_.service, reference)}, spec, timeout);
}

std::vector<Catalog::Record> Catalog::tags() const {
  std::vector<Record> found = snapshots_.all();
  std::erase_if(found, [](const Record& snapshot) { return detail_of(snapshot, "templateID").empty(); });
  std::ranges::sort(found, {}, [](const Record& tagged) { return Fields(tagged).text("startedAt"); });
  return found;
}

std::vector<Catalog::Record> Catalog::tags_of(const Reference& reference) const {
  std::vector<Record> found = tags();
  std::erase_if(found, [id = reference.id()](const Record& tagged) { return detail_of(tagged, "templateID") != id; });
  return found;
}

std::optional<Catalog::Record> Catalog::find_tag(const Reference& reference) const {
  if (!is_build_id(reference.tag))
    return snapshots_.find(snapshot_name_of(reference.id(), reference.tag.empty() ? default_tag : reference.tag));
  for (auto& tagged : tags_of(reference)) {
    if (detail_of(tagged, "buildID") == reference.tag) return std::move(tagged);
  }
  return std::nullopt;
}

void Catalog::set_tags(const Record& snapshot, boost::json::object details, const Strings& tags) {
  for (const auto& tag : tags) {
    details["tag"] = tag;
    const std::string name = snapshot_name_of(Fields(details).text("templateID"), tag);
    snapshots_.derive(snapshot, {.name = name, .is_listed = false, .extra = details});
  }
}

void Catalog::publish(const Source& made, Build& build) {
  const KeyedLocks::Hold held(changing_, build.template_id);
  if (build.has_ended()) return;
  const boost::json::object details{{"template", build.order.name},
                                    {"templateID", build.template_id},
                                    {"buildID", build.id},
                                    {"cpuCount", build.order.cpus},
                                    {"memoryMB", build.order.memory_mb}};
  set_tags(made.amended_snapshot(), details, build.order.tags);
  build.succeed();
}

void Catalog::add_tags(const Record& tagged, const Strings& tags) {
  const KeyedLocks::Hold held(changing_, detail_of(tagged, "templateID"));
  Strings others = tags;
  std::erase(others, detail_of(tagged, "tag"));
  set_tags(tagged, Fields(tagged).object("extra"), others);
}

bool Catalog::remove_tags(const Reference& reference, const std::optional<Strings>& tags) {
  const KeyedLocks::Hold held(changing_, reference.id());
  bool has_removed = false;
  for (const auto& tagged : tags_of(reference)) {
    if (!tags || sys::contains(*tags, detail_of(tagged, "tag")))
      has_removed = snapshots_.remove(Fields(tagged).text("snapshotID")) || has_removed;
  }
  return has_removed;
}

}  // namespace hutch::runner::templates
