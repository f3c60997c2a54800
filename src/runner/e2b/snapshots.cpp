#include "runner/e2b/snapshots.h"

#include <shared_mutex>

#include "runner/agents/own_files.h"
#include "runner/background.h"
#include "runner/e2b/egress.h"

namespace hutch::runner::e2b {

class Snapshots::Shelf {
 public:
  std::shared_mutex removing;
};

Snapshots::~Snapshots() = default;

Snapshots::Snapshots(Sandboxes& sandboxes) : sandboxes_(sandboxes), shelf_(std::make_unique<Shelf>()) {
  std::set<std::string> used;
  for (const auto& snapshot : all()) used.insert(Fields(snapshot).text("files"));
  for (const auto& entry : sys::list_directory(snapshot_files_of(sandboxes_.service, "."))) {
    if (!used.contains(entry.name))
      log_failure_of([&] { remove_files(sandboxes_.service, snapshot_files_of(sandboxes_.service, entry.name)); });
  }
}

std::vector<boost::json::object> Snapshots::all() const {
  std::vector<boost::json::object> found;
  sandboxes_.service.store.read([&](Database& database) {
    database.run("SELECT record FROM snapshots", {}, [&](Database::Row row) {
      found.push_back(boost::json::parse(row.text(0)).as_object());
      return true;
    });
  });
  return found;
}

std::optional<boost::json::object> Snapshots::find(const std::string& reference) const {
  const std::string name = reference.ends_with(":default") ? reference.substr(0, reference.rfind(':')) : reference;
  const std::string record = sandboxes_.service.store.read([&](Database& database) {
    return database.text("SELECT record FROM snapshots WHERE id = ?1 OR name = nullif(?1, '')", {name});
  });
  return record.empty() ? std::nullopt : std::optional(boost::json::parse(record).as_object());
}

void Snapshots::copy(const AgentRecord& source, const sys::Paths& copies) const {
  if (!source.spec.is_guest) {
    throw ApiError(400, "bad_request",
                   "this agent has a project; use /v1/agents/ID/checkpoints, and \"from\" to fork it");
  }
  const auto held = sandboxes_.agents.hold(source.spec.id);
  const auto work = [&] {
    copy_files(sandboxes_.service,
               own_files_of(sandboxes_.service, sandboxes_.agents.record(source.spec.id).spec.sandbox), copies);
  };
  const auto agent = sandboxes_.agents.try_find(source.spec.id);
  agent ? agent->while_frozen(work) : work();
}

namespace {

Snapshots::Record store_snapshot(Snapshots& snapshots, Service& service, std::shared_mutex& removing,
                                 Snapshots::Record record, const SnapshotOptions& options,
                                 const std::function<void(const sys::Path&)>& write) {
  const std::string& name = options.name;
  if (name.size() > 128 || !sys::is_plain_text(name))
    throw ApiError(400, "bad_request", "a snapshot's name is plain text of up to 128 bytes");
  if (name == "base" || service.options.listen.templates.contains(name))
    throw ApiError(409, "conflict", "a template has that name; choose another");
  const std::string files = new_id();
  write(snapshot_files_of(service, files));
  const std::scoped_lock lock(removing);
  const auto replaced = snapshots.find(name);
  const std::string id = replaced ? Fields(*replaced).text("snapshotID") : files;
  record["snapshotID"] = id;
  record["names"] = json_of(name.empty() ? Strings() : Strings{name});
  record["startedAt"] = iso_time(unix_milliseconds());
  record["files"] = files;
  record["is_listed"] = options.is_listed;
  record["extra"] = options.extra;
  service.store.write([&](Database& database) {
    database.run("REPLACE INTO snapshots VALUES (?, nullif(?, ''), ?)", {id, name, boost::json::serialize(record)});
  });
  if (replaced) remove_files(service, snapshot_files_of(service, Fields(*replaced).text("files")));
  return record;
}

}  // namespace

Snapshots::Record Snapshots::take(const AgentRecord& source, const SnapshotOptions& options) {
  boost::json::object settings = source.spec.e2b;
  for (const char* key : {"template", "end_ms", "timeout", "is_put_aside", "auto_pause", "auto_pause_memory",
                          "auto_resume", "allow_internet_access", "network"})
    settings.erase(key);
  Record record{{"sandboxID", source.spec.id},
                {"profiles", json_of(source.spec.profiles)},
                {"policy", source.spec.policy},
                {"envs", Fields(settings).object("envs")},
                {"e2b", settings}};
  return store_snapshot(*this, sandboxes_.service, shelf_->removing, std::move(record), options,
                        [&](const sys::Path& files) { copy(source, {files}); });
}

Snapshots::Record Snapshots::derive(const Record& from, const SnapshotOptions& options) {
  return store_snapshot(*this, sandboxes_.service, shelf_->removing, from, options,
                        [&](const sys::Path& files) { restore(Fields(from).text("snapshotID"), files); });
}

AgentSpec Snapshots::create(const Record& snapshot, AgentSpec spec, std::chrono::seconds timeout) {
  const Fields record(snapshot);
  ipc::Labels variables = Fields(spec.e2b).pairs("envs");
  variables.merge(record.part("e2b").pairs("envs"));
  for (const auto& setting : record.object("e2b")) spec.e2b.emplace(setting.key(), setting.value());
  spec.e2b["envs"] = json_of(variables);
  spec.profiles = record.texts("profiles");
  spec.policy = record.object("policy");
  spec.egress = egress_of(sandboxes_.service, spec);
  return sandboxes_.create(std::move(spec), timeout, [&](const AgentSpec& made) {
    restore(record.text("snapshotID"), own_files_of(sandboxes_.service, made.sandbox));
  });
}

bool Snapshots::remove(const std::string& reference) {
  const std::scoped_lock lock(shelf_->removing);
  const auto record = find(reference);
  if (!record) return false;
  sandboxes_.service.store.write([&](Database& database) {
    database.run("DELETE FROM snapshots WHERE id = ?", {Fields(*record).text("snapshotID")});
  });
  remove_files(sandboxes_.service, snapshot_files_of(sandboxes_.service, Fields(*record).text("files")));
  return true;
}

void Snapshots::restore(const std::string& reference, const sys::Path& files) const {
  const std::shared_lock lock(shelf_->removing);
  const auto record = find(reference);
  if (!record) throw ApiError(404, "not_found", "the snapshot has just been deleted");
  copy_files(sandboxes_.service, snapshot_files_of(sandboxes_.service, Fields(*record).text("files")), {files});
}

}  // namespace hutch::runner::e2b
