#include "runner/store/schema.h"

#include "plan/names.h"
#include "sys/error.h"

namespace hutch::runner {

void prepare_schema(Database& database, const std::string& path) {
  const int64_t version = database.number("PRAGMA user_version");
  if (version > 1) {
    throw sys::Error(
        sys::format("a newer hutch wrote the store {}; upgrade hutch, or choose another --state-dir", path));
  }
  database.run("PRAGMA journal_mode = WAL");
  database.run("PRAGMA synchronous = FULL");
  if (version == 1) return;
  database.transaction([&] {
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
    database.run("PRAGMA user_version = 1");
  });
}

}  // namespace hutch::runner
