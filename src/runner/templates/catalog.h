#pragma once

#include "runner/e2b/snapshots.h"
#include "runner/templates/build.h"
#include "runner/templates/names.h"

namespace hutch::runner::templates {

// What a sandbox starts from.
struct Source {
  std::optional<e2b::Snapshots::Record> snapshot;  // Its files, unless they are new.
  Strings profiles;
  boost::json::object policy;
  boost::json::object settings;  // Of E2B's protocol.

  // With all but its files as this has it.
  [[nodiscard]] e2b::Snapshots::Record amended_snapshot() const;
};

// All that a template's name can mean. Each tag of a built one is a snapshot that the whole fleet has. Safe among
// threads.
class Catalog {
 public:
  using Record = e2b::Snapshots::Record;

  Catalog(e2b::Sandboxes& sandboxes, e2b::Snapshots& snapshots) : sandboxes_(sandboxes), snapshots_(snapshots) {}

  // The operator's, a built-in or a built one, or a snapshot. An image is none of these.
  [[nodiscard]] std::optional<Source> find(const std::string& reference) const;
  // Throws a 404 that says what there is instead.
  [[nodiscard]] Source get(const std::string& reference) const;
  // True for the operator's and the built-in ones, which no request changes.
  [[nodiscard]] bool is_fixed(const std::string& name) const;
  // Each throws a 409 if the name is another kind's.
  void check_free_for_template(const std::string& name) const;
  void check_free_for_snapshot(const std::string& name) const;

  // What `spec.e2b` has wins, and the `envs` of both are merged.
  AgentSpec create(const Source& source, AgentSpec spec, std::chrono::seconds timeout);
  // Also from an image that the ceiling allows.
  AgentSpec create(const std::string& reference, const AgentSpec& spec, std::chrono::seconds timeout);

  // Of built templates. Their `extra` has `template`, `templateID`, `tag`, `buildID`, `cpuCount` and `memoryMB`.
  [[nodiscard]] std::vector<Record> tags() const;
  [[nodiscard]] std::vector<Record> tags_of(const Reference& reference) const;
  [[nodiscard]] std::optional<Record> find_tag(const Reference& reference) const;
  // Gives the build's tags to what it made, and lets it succeed, unless it has been stopped.
  void publish(const Source& made, Build& build);
  void add_tags(const Record& tagged, const Strings& tags);
  // False if there was none of them. Without `tags`, all go.
  bool remove_tags(const Reference& reference, const std::optional<Strings>& tags = std::nullopt);

 private:
  void set_tags(const Record& snapshot, boost::json::object details, const Strings& tags);
  [[nodiscard]] ApiError missing(const std::string& reference) const;

  e2b::Sandboxes& sandboxes_;
  e2b::Snapshots& snapshots_;
  KeyedLocks changing_;  // By a template's id.
};

}  // namespace hutch::runner::templates
