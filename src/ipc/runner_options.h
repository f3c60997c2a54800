#pragma once

#include "sys/process.h"

// What `hutch serve` and `hutch submit` hand to hutch-runner, on its descriptor 3.
namespace hutch::ipc {

struct BrokerOptions {
  std::string url;  // Empty for a runner that is not part of a fleet.
  std::string credentials_file;
  std::string ca_file;
  std::string certificate_file;
  std::string key_file;

  void fields(auto& each) { each(url, credentials_file, ca_file, certificate_file, key_file); }
};

struct Retention {
  uint64_t events = 1'000'000;
  uint64_t bytes = uint64_t{1} << 30;
  Milliseconds age = std::chrono::days(30);
};

struct ServeOptions {
  std::string executable;  // The `hutch` that supervises each sandbox.
  std::string runtime_directory;
  std::string state_directory;
  Strings projects;  // Free of links.
  Strings profiles;  // If empty, every installed one is offered.
  Strings bases;     // If not empty, the default base is not offered, and a request must name one of these.
  Retention retention;
  uint64_t agent_rate = 500;
  BrokerOptions broker;
  uint64_t capacity = 1;
  uint64_t job_attempts = 3;
  Milliseconds job_lease = std::chrono::seconds(30);

  void fields(auto& each) {
    each(executable, runtime_directory, state_directory, projects, profiles, bases, retention, agent_rate, broker,
         capacity, job_attempts, job_lease);
  }
};

struct SubmitOptions {
  BrokerOptions broker;
  std::string project;
  Strings profiles;
  Strings command;

  void fields(auto& each) { each(broker, project, profiles, command); }
};

}  // namespace hutch::ipc
