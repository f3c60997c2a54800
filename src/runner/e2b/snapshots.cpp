#include "runner/e2b/snapshots.h"

#include "runner/agents/own_files.h"
#include "runner/background.h"

namespace hutch::runner::e2b {

Snapshots::Snapshots(Sandboxes& sandboxes) : service_(sandboxes.service), agents_(sandboxes.agents) {
  std::set<std::string> used;
  for (const auto& snapshot : all()) used.insert(Fields(snapshot).text("files"));
  for (const auto& entry : sys::list_directory(snapshot_files_of(service_, "."))) {
    if (!used.contains(entry.name))
      log_failure_of([&] { remove_files(service_, snapshot_files_of(service_, entry.name)); });
  }
}

std::vector<boost::json::object> Snapshots::all() const {
  std::vector<boost::json::object> found;
  service_.store.read([&](Database& database) {
    database.run("SELECT record FROM snapshots", {}, [&](Database::Row row) {
      found.push_back(boost::json::parse(row.text(0)).as_object());
      return true;
    });
  });
  return found;
}

std::optional<boost::json::object> Snapshots::find(const std::string& reference) const {
  const std::string name = reference.ends_with(":default") ? reference.substr(0, reference.rfind(':')) : reference;
  const std::string record = service_.store.read([&](Database& database) {
    return database.text("SELECT record FROM snapshots WHERE id = ?1 OR name = nullif(?1, '')", {name});
  });
  return record.empty() ? std::nullopt : std::optional(boost::json::parse(record).as_object());
}

void Snapshots::copy(const AgentRecord& source, const sys::Paths& copies) const {
  if (!source.spec.is_guest) {
    throw ApiError(400, "bad_request",
                   "this agent has a project; use /v1/agents/ID/checkpoints, and \"from\" to fork it");
  }
  const auto held = agents_.hold(source.spec.id);
  const auto work = [&] {
    copy_files(service_, own_files_of(service_, agents_.record(source.spec.id).spec.sandbox), copies);
  };
  const auto agent = agents_.try_find(source.spec.id);
  agent ? agent->while_frozen(work) : work();
}

boost::json::object Snapshots::take(const AgentRecord& source, const std::string& name) {
  if (name.size() > 128 || !sys::is_plain_text(name))
    throw ApiError(400, "bad_request", "a snapshot's name is plain text of up to 128 bytes");
  if (name == "base" || service_.options.listen.templates.contains(name))
    throw ApiError(409, "conflict", "a template has that name; choose another");
  const std::string files = new_id();
  copy(source, {snapshot_files_of(service_, files)});
  const std::scoped_lock lock(removing_);
  const auto replaced = find(name);
  const std::string id = replaced ? Fields(*replaced).text("snapshotID") : files;
  boost::json::object record{{"snapshotID", id},
                             {"names", json_of(name.empty() ? Strings() : Strings{name})},
                             {"sandboxID", source.spec.id},
                             {"startedAt", iso_time(unix_milliseconds())},
                             {"files", files},
                             {"profiles", json_of(source.spec.profiles)},
                             {"envs", Fields(source.spec.e2b).object("envs")}};
  try {
    const Event event{source.spec.id, "", "hutch.snapshot", boost::json::serialize(boost::json::object{{"id", id}})};
    service_.store.append(event, [&](Database& database, int64_t) {
      database.run("REPLACE INTO snapshots VALUES (?, nullif(?, ''), ?)", {id, name, boost::json::serialize(record)});
    });
  } catch (const ApiError&) {
    remove_files(service_, snapshot_files_of(service_, files));
    throw;
  }
  if (replaced) remove_files(service_, snapshot_files_of(service_, Fields(*replaced).text("files")));
  return record;
}

bool Snapshots::remove(const std::string& reference) {
  const std::scoped_lock lock(removing_);
  const auto record = find(reference);
  if (!record) return false;
  service_.store.write([&](Database& database) {
    database.run("DELETE FROM snapshots WHERE id = ?", {Fields(*record).text("snapshotID")});
  });
  remove_files(service_, snapshot_files_of(service_, Fields(*record).text("files")));
  return true;
}

void Snapshots::restore(const std::string& reference, const sys::Path& files) const {
  const std::shared_lock lock(removing_);
  const auto record = find(reference);
  if (!record) throw ApiError(404, "not_found", "the snapshot has just been deleted");
  copy_files(service_, snapshot_files_of(service_, Fields(*record).text("files")), {files});
}

}  // namespace hutch::runner::e2b
