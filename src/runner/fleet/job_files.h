#pragma once

#include "runner/agents/agent.h"
#include "runner/api/fields.h"
#include "runner/fleet/broker.h"

// The files that go into a job's sandbox before its command starts. They travel in the bucket of the patches.
namespace hutch::runner {

// For `hutch submit`, before the job is queued. It takes the local files by their paths inside, and returns the
// job's member `files`.
boost::json::array upload_job_files(Broker& broker, const std::string& job,
                                    const std::map<std::string, std::string>& files);

// What is the job's own fault is a 400.
class JobFiles {
 public:
  // Fetches them, before there is a sandbox whose time would run.
  JobFiles(const Service& service, const std::string& job, const Fields& message);

  void put_into(const Agent& agent, const std::stop_token& stop) const;

 private:
  struct File {
    std::string path;
    bool is_executable = false;
    sys::Fd content;
  };

  std::vector<File> files_;
};

}  // namespace hutch::runner
