#pragma once

#include <map>

#include "sys/process.h"

// What `hutch serve`, `submit` and `jobs` hand to hutch-runner, on its descriptor 3.
namespace hutch::ipc {

using Labels = std::map<std::string, std::string>;

struct BrokerOptions {
  std::string url;  // Empty for a runner that is not part of a fleet.
  std::string credentials_file;
  std::string ca_file;
  std::string certificate_file;
  std::string key_file;
  uint64_t replicas = 0;  // 0 leaves it to the broker's size.
  void fields(auto& each) { each(url, credentials_file, ca_file, certificate_file, key_file, replicas); }
};

struct Retention {
  uint64_t events = 1'000'000;
  uint64_t bytes = uint64_t{1} << 30;
  Milliseconds age = std::chrono::days(30);
  uint64_t agent_percent = 25;
  Milliseconds drafts{0};  // Zero is for ever.
};

struct ListenOptions {
  std::string address;  // Empty for no TCP.
  uint16_t port = 0;
  std::string token_file;
  std::string certificate_file;
  std::string key_file;
  bool speaks_e2b = false;
  std::map<std::string, std::string> templates;  // Each is a profile's name or absolute path.
  std::string advertised;                        // HOST:PORT; empty for the address itself.
  void fields(auto& each) {
    each(address, port, token_file, certificate_file, key_file, speaks_e2b, templates, advertised);
  }
};

struct ServeOptions {
  std::string executable;  // The `hutch` that supervises each sandbox.
  std::string runtime_directory;
  std::string state_directory;
  Strings projects;  // Free of links.
  Strings profiles;  // If empty, every installed one is offered.
  Strings bases;     // If not empty, the default base is not offered, and a request must name one of these.
  std::string ceiling;
  Retention retention;
  uint64_t agent_rate = 500;
  uint64_t max_agents = 0;  // Zero is none, here and in the next two.
  uint64_t agent_disk = 0;
  Milliseconds keep_agents{0};
  Milliseconds drain = std::chrono::seconds(20);
  ListenOptions listen;
  BrokerOptions broker;
  Labels labels;
  uint64_t capacity = 1;
  uint64_t job_attempts = 3;
  Milliseconds job_lease = std::chrono::seconds(30);
  void fields(auto& each) {
    each(executable, runtime_directory, state_directory, projects, profiles, bases, ceiling, retention, agent_rate,
         max_agents, agent_disk, keep_agents, drain, listen, broker, labels, capacity, job_attempts, job_lease);
  }
};

struct SubmitOptions {
  static constexpr size_t most_files = 64;

  BrokerOptions broker;
  std::string project;
  Strings profiles;
  Strings command;
  std::string policy;  // JSON, or empty.
  Labels labels;
  Labels needs;
  bool detaches = false;
  std::map<std::string, std::string> files;  // Local ones, by their paths inside.
  std::string diff_folder;                   // Of the image, or empty.
  void fields(auto& each) {
    each(broker, project, profiles, command, policy, labels, needs, detaches, files, diff_folder);
  }
};

struct JobsOptions {
  enum class Verb : uint8_t { list, cancel, diff, logs, wait };

  BrokerOptions broker;
  Verb verb = Verb::list;
  Strings ids;
  bool as_json = false;
  void fields(auto& each) { each(broker, verb, ids, as_json); }
};

}  // namespace hutch::ipc
