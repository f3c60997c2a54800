#include "runner/store/schema.h"

#include "plan/names.h"
#include "sys/error.h"

namespace hutch::runner {

namespace {

void make_first_schema(Database& database) {
  // `runner` is its name in a fleet; `pruned` and `forwarded` are sequence numbers; `running` is 1 until a clean
  // shutdown.
  database.run(
      "CREATE TABLE runner (name TEXT NOT NULL, pruned INTEGER NOT NULL, forwarded INTEGER NOT NULL, running INTEGER "
      "NOT NULL)");
  database.run("INSERT INTO runner VALUES (?, 0, 0, 0)", {plan::generate_name("runner")});
  database.run(
      "CREATE TABLE events (seq INTEGER PRIMARY KEY, time INTEGER NOT NULL, agent TEXT NOT NULL, job TEXT NOT NULL, "
      "type TEXT NOT NULL, data TEXT NOT NULL)");
  database.run("CREATE TABLE agents (id TEXT PRIMARY KEY, status TEXT NOT NULL)");
  // Apart from the events, so that a noisy agent can't push another's unread messages out.
  database.run(
      "CREATE TABLE messages (agent TEXT NOT NULL, seq INTEGER NOT NULL, time INTEGER NOT NULL, data TEXT NOT NULL, "
      "PRIMARY KEY (agent, seq))");
  // For Idempotency-Key. `agent` is empty for the API; `total` adds up the sizes of that scope's replies so far.
  database.run(
      "CREATE TABLE replies (agent TEXT NOT NULL, key TEXT NOT NULL, request TEXT NOT NULL, status INTEGER NOT NULL, "
      "total INTEGER NOT NULL, body TEXT NOT NULL, PRIMARY KEY (agent, key))");
  database.run("CREATE INDEX replies_by_age ON replies (agent, total)");
}

void migrate_to_second_schema(Database& database) {
  // The newest event that gave way to a marker.
  database.run("ALTER TABLE runner ADD COLUMN trimmed INTEGER NOT NULL DEFAULT 0");
  // What it was made from, and how many bytes of each stream have become events.
  database.run("ALTER TABLE agents ADD COLUMN spec TEXT NOT NULL DEFAULT '{}'");
  database.run("ALTER TABLE agents ADD COLUMN stdout INTEGER NOT NULL DEFAULT 0");
  database.run("ALTER TABLE agents ADD COLUMN stderr INTEGER NOT NULL DEFAULT 0");
  // An id may be used again, so each KEY=VALUE holds for a span of events.
  database.run(
      "CREATE TABLE labels (agent TEXT NOT NULL, pair TEXT NOT NULL, since INTEGER NOT NULL, until INTEGER, "
      "PRIMARY KEY (agent, pair, since))");
  database.run("CREATE INDEX labels_by_age ON labels (until)");
  // Those of removed agents.
  database.run("CREATE TABLE drafts (name TEXT PRIMARY KEY, removed INTEGER NOT NULL)");
  database.run("CREATE TABLE snapshots (id TEXT PRIMARY KEY, name TEXT UNIQUE, record TEXT NOT NULL)");
  // Those that the queue has not had an answer for. `finished` is their hutch.job_finished.
  database.run(
      "CREATE TABLE jobs (id TEXT PRIMARY KEY, claim TEXT NOT NULL, finished INTEGER NOT NULL, result TEXT NOT NULL)");
}

}  // namespace

void prepare_schema(Database& database, const std::string& path) {
  const int64_t version = database.number("PRAGMA user_version");
  if (version > 2) {
    throw sys::Error(
        sys::format("a newer hutch wrote the store {}; upgrade hutch, or choose another --state-dir", path));
  }
  database.run("PRAGMA journal_mode = WAL");
  database.run("PRAGMA synchronous = FULL");
  if (version == 2) return;
  database.transaction([&] {
    if (version == 0) make_first_schema(database);
    migrate_to_second_schema(database);
    database.run("PRAGMA user_version = 2");
  });
}

}  // namespace hutch::runner
