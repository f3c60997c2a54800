#include "runner/e2b/snapshots.h"

#include "runner/background.h"
#include "runner/e2b/egress.h"
#include "runner/e2b/fleet_snapshots.h"

// A record also has `files`, its layer; `version`, which no other has; the `runner` that took it; `is_for_fleet`; and
// `layers` once the broker has it. A runner stores those that it took or has fetched.
namespace hutch::runner::e2b {
namespace {

using SnapshotRecord = Snapshots::Record;

std::string id_of_snapshot(const SnapshotRecord& record) { return Fields(record).text("snapshotID"); }

std::string name_of_snapshot(const SnapshotRecord& record) {
  const Strings names = Fields(record).texts("names");
  return names.empty() ? "" : names[0];
}

// What no other record can have at the same time.
std::string place_of_snapshot(const SnapshotRecord& record) {
  const std::string name = name_of_snapshot(record);
  return name.empty() ? id_of_snapshot(record) : name;
}

bool is_fleets(const SnapshotRecord& record) { return Fields(record).flag("is_for_fleet", true); }
bool is_published(const SnapshotRecord& record) { return record.contains("layers"); }

SnapshotRecord parse_snapshot(const std::string& text) {
  SnapshotRecord record = boost::json::parse(text).as_object();
  // As earlier releases stored it.
  record.emplace("e2b", boost::json::object{{"envs", Fields(record).object("envs")}});
  record.emplace("version", Fields(record).text("files"));
  record.emplace("is_listed", true);
  record.emplace("extra", boost::json::object());
  return record;
}

SnapshotRecord describe_guest(const AgentSpec& spec) {
  boost::json::object settings = spec.e2b;
  for (const char* key : {"template", "end_ms", "timeout", "is_put_aside", "auto_pause", "auto_pause_memory",
                          "auto_resume", "allow_internet_access", "network", "build"})
    settings.erase(key);
  return {{"sandboxID", spec.id}, {"profiles", json_of(spec.profiles)}, {"policy", spec.policy}, {"e2b", settings}};
}

void check_snapshot_name(const Service& service, const std::string& name) {
  if (name.size() > 128 || !sys::is_plain_text(name))
    throw ApiError(400, "bad_request", "a snapshot's name is plain text of up to 128 bytes");
  if (name == "base" || service.options.listen.templates.contains(name))
    throw ApiError(409, "conflict", "a template has that name; choose another");
}

}  // namespace

Snapshots::Snapshots(Sandboxes& sandboxes)
    : sandboxes_(sandboxes), service_(sandboxes.service), layers_(sandboxes.agents.layers) {
  if (!service_.options.broker.url.empty()) fleet_ = std::make_unique<FleetSnapshots>(service_, layers_);
  for (const auto& record : stored()) {
    if (record.contains("is_brief") && Fields(record).text("runner") == service_.name)
      log_failure_of([&] { remove(id_of_snapshot(record)); });
  }
  if (fleet_) follower_ = start_thread([this](const std::stop_token& stop, int) { follow_fleet(stop); });
}

Snapshots::~Snapshots() = default;

std::vector<Snapshots::Record> Snapshots::stored(const std::string& id_or_name) const {
  std::vector<Record> found;
  const auto add = [&](Database::Row row) { return !found.emplace_back(parse_snapshot(row.text(0))).empty(); };
  service_.store.read([&](Database& database) {
    id_or_name.empty() ? database.run("SELECT record FROM snapshots", {}, add)
                       : database.run("SELECT record FROM snapshots WHERE id = ?1 OR name = ?1", {id_or_name}, add);
  });
  return found;
}

void Snapshots::store(const Record& record) {
  service_.store.write([&](Database& database) {
    database.run("REPLACE INTO snapshots VALUES (?, nullif(?, ''), ?)",
                 {id_of_snapshot(record), name_of_snapshot(record), boost::json::serialize(record)});
  });
}

void Snapshots::forget(const Record& record) {
  service_.store.write(
      [&](Database& database) { database.run("DELETE FROM snapshots WHERE id = ?", {id_of_snapshot(record)}); });
}

// Without the broker, a runner goes on with what it knows.
bool Snapshots::hear_from_fleet() const try {
  if (fleet_) fleet_->catch_up();
  return fleet_ != nullptr;
} catch (const sys::Error&) {
  return false;
}

bool Snapshots::is_outdated(const Record& own) const {
  const auto theirs = fleet_ && is_fleets(own) ? fleet_->in_place_of(own) : std::nullopt;
  if (!theirs || Fields(*theirs).text("version") == Fields(own).text("version")) return false;
  // One that the broker hasn't had yet gives way only to what was done after it was taken.
  return is_published(own) || Fields(*theirs).text("startedAt") > Fields(own).text("startedAt");
}

std::optional<Snapshots::Record> Snapshots::find(const std::string& reference) const {
  const std::string name = reference.ends_with(":default") ? reference.substr(0, reference.rfind(':')) : reference;
  if (name.empty()) return std::nullopt;
  const std::vector<Record> own = stored(name);
  if (own.empty() || is_fleets(own[0])) static_cast<void>(hear_from_fleet());
  if (!own.empty() && !is_outdated(own[0])) return own[0];
  return fleet_ ? fleet_->find(name) : std::nullopt;
}

std::vector<Snapshots::Record> Snapshots::all() const {
  std::vector<Record> found = stored();
  if (!fleet_) return found;
  static_cast<void>(hear_from_fleet());
  std::erase_if(found, [&](const Record& record) { return is_outdated(record); });
  std::set<std::string> places;
  for (const auto& record : found) places.insert(place_of_snapshot(record));
  for (auto& record : fleet_->all()) {
    if (!places.contains(place_of_snapshot(record))) found.push_back(std::move(record));
  }
  return found;
}

// Its place must be held.
bool Snapshots::publish(Record& record) try {
  record = fleet_->publish(record);
  store(record);
  return true;
} catch (const std::exception& error) {
  sys::tell(sys::format("the snapshot {} is only on this runner for now: {}", id_of_snapshot(record), error.what()));
  log_failure_of([&] { fleet_->collect(); });
  return false;
}

Snapshots::Record Snapshots::keep(Record record, Layers::Held layer, const SnapshotOptions& options) try {
  const std::string version = new_id();
  const KeyedLocks::Hold held(places_, options.name.empty() ? version : options.name);
  auto replaced = find(options.name);
  if (replaced && name_of_snapshot(*replaced) != options.name)
    throw ApiError(409, "conflict", "that name stands for another snapshot; choose another");
  record.erase("layers");
  record["snapshotID"] = replaced ? id_of_snapshot(*replaced) : version;
  record["names"] = json_of(options.name.empty() ? Strings() : Strings{options.name});
  record["startedAt"] = iso_time(unix_milliseconds());
  record["version"] = version;
  record["runner"] = service_.name;
  record["files"] = *layer;
  record["is_listed"] = options.is_listed;
  record["is_for_fleet"] = options.is_for_fleet;
  record["extra"] = options.extra;
  store(record);
  const std::string data = boost::json::serialize(boost::json::object{{"id", id_of_snapshot(record)}});
  if (options.is_listed)
    service_.store.append_eventually({Fields(record).text("sandboxID"), "", "hutch.snapshot", data});
  const bool has_published = fleet_ && options.is_for_fleet && publish(record);
  if (replaced && has_published) log_failure_of([&] { fleet_->collect(); });
  if (replaced) layers_.collect();
  return record;
} catch (const std::exception&) {
  layer.reset();
  layers_.collect();
  throw;
}

Snapshots::Record Snapshots::take(const AgentRecord& source, const SnapshotOptions& options) {
  check_is_guest(source);
  check_snapshot_name(service_, options.name);
  Layers::Held layer = sandboxes_.agents.take_layer(source.spec.id);
  layers_.make_durable();
  return keep(describe_guest(source.spec), std::move(layer), options);
}

Snapshots::Record Snapshots::derive(const Record& from, const SnapshotOptions& options) {
  check_snapshot_name(service_, options.name);
  return keep(from, layer_of(from), options);
}

Snapshots::Record Snapshots::keep_briefly(const AgentRecord& source, const Layers::Held& layer) {
  Record record = describe_guest(source.spec);
  record["is_brief"] = true;
  return keep(std::move(record), layer, {.is_listed = false});
}

bool Snapshots::remove(const std::string& reference) {
  auto record = find(reference);
  if (!record) return false;
  {
    const KeyedLocks::Hold held(places_, place_of_snapshot(*record));
    record = find(reference);
    if (!record) return false;
    // An earlier one of its name may be there, even if it is not.
    const auto theirs = fleet_ && is_fleets(*record) ? fleet_->in_place_of(*record) : std::nullopt;
    try {
      if (fleet_ && (theirs || is_published(*record))) fleet_->withdraw(*record);
    } catch (const sys::Error& error) {
      throw ApiError(503, "unreachable",
                     sys::format("cannot delete the snapshot from the fleet: {}; try again later", error.what()));
    }
    for (const auto& own : stored(place_of_snapshot(*record))) forget(own);
  }
  if (fleet_ && is_published(*record)) log_failure_of([&] { fleet_->collect(); });
  layers_.collect();
  return true;
}

Layers::Held Snapshots::layer_of(const Record& snapshot) {
  const Fields record(snapshot);
  if (Layers::Held layer = layers_.hold(record.text("files")); layer && !stored(id_of_snapshot(snapshot)).empty())
    return layer;
  if (!fleet_ || !is_published(snapshot)) throw ApiError(404, "not_found", "the snapshot has just been deleted");
  try {
    Layers::Held layer = fleet_->fetch(snapshot);
    // For the next one, until it is deleted.
    const KeyedLocks::Hold held(places_, place_of_snapshot(snapshot));
    const std::vector<Record> own = stored(place_of_snapshot(snapshot));
    const auto current = fleet_->in_place_of(snapshot);
    if (current && Fields(*current).text("version") == record.text("version") && (own.empty() || is_outdated(own[0])))
      store(*current);
    layers_.collect();
    return layer;
  } catch (const sys::Error& error) {
    layers_.collect();
    const std::string reason = sys::format("cannot fetch the snapshot {}: {}", id_of_snapshot(snapshot), error.what());
    sys::tell(reason);
    throw ApiError(404, "not_found", reason);
  }
}

AgentSpec Snapshots::create(const Record& snapshot, AgentSpec spec, std::chrono::seconds timeout) {
  const Fields record(snapshot);
  ipc::Labels variables = Fields(spec.e2b).pairs("envs");
  variables.merge(record.part("e2b").pairs("envs"));
  for (const auto& setting : record.object("e2b")) spec.e2b.emplace(setting.key(), setting.value());
  spec.e2b["envs"] = json_of(variables);
  spec.profiles = record.texts("profiles");
  spec.policy = record.object("policy");
  try {
    spec.egress = egress_of(service_, spec);
    // Only once it has room, since it may have to fetch much.
    return sandboxes_.create(std::move(spec), timeout,
                             [&](const AgentSpec& made) { layers_.start_state(made.sandbox, layer_of(snapshot)); });
  } catch (const ApiError& error) {
    // It may lack the image or a profile, which another runner has.
    if (error.status != 422 || record.text("runner") == service_.name || !is_published(snapshot)) throw;
    throw ApiError(404, "not_found", sys::format("this runner can't start from the snapshot: {}", error.what()));
  }
}

// False if something is left to do.
bool Snapshots::agree_with_fleet(const std::stop_token& stop, bool may_publish) {
  bool is_done = true;
  bool has_forgotten = false;
  for (const auto& known : stored()) {
    const auto is_unknown = [&](const Record& record) {
      return is_fleets(record) && (!is_published(record) || !fleet_->in_place_of(record));
    };
    if (stop.stop_requested() || (!is_outdated(known) && !is_unknown(known))) continue;
    const KeyedLocks::Hold held(places_, place_of_snapshot(known));
    for (auto& record : stored(id_of_snapshot(known))) {
      if (is_outdated(record)) {
        forget(record);
        has_forgotten = true;
      } else if (is_unknown(record)) {
        is_done &= may_publish && publish(record);
      }
    }
  }
  if (has_forgotten) layers_.collect();
  return is_done;
}

void Snapshots::follow_fleet(const std::stop_token& stop) {
  constexpr Milliseconds first_pause{1000};
  constexpr Milliseconds longest_pause = std::chrono::minutes(10);
  Milliseconds pause = first_pause;
  Clock::time_point next_try;
  Clock::time_point next_collection;
  for (uint64_t known = UINT64_MAX; !stop.stop_requested(); rest(stop, Milliseconds(500))) {
    if (!hear_from_fleet()) continue;
    log_failure_of([&] {
      const bool may_publish = Clock::now() >= next_try;
      if (const uint64_t changes = fleet_->changes(); std::exchange(known, changes) == changes && !may_publish) return;
      const bool is_done = agree_with_fleet(stop, may_publish);
      if (!may_publish) return;
      // A broker that is full stays so for a while.
      pause = is_done ? first_pause : std::min(2 * pause, longest_pause);
      next_try = Clock::now() + 2 * pause;
      if (Clock::now() < next_collection) return;
      next_collection = Clock::now() + longest_pause;
      fleet_->collect();
    });
  }
}

void check_is_guest(const AgentRecord& source) {
  if (!source.spec.is_guest) {
    throw ApiError(400, "bad_request",
                   "this agent has a project; use /v1/agents/ID/checkpoints, and \"from\" to fork it");
  }
}

}  // namespace hutch::runner::e2b
