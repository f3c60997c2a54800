#include "runner/fleet/job_files.h"

#include "runner/agents/own_files.h"
#include "runner/e2b/file_calls.h"
#include "runner/fleet/buckets.h"

namespace hutch::runner {
namespace {

std::string job_file_object(const std::string& job, size_t number) { return sys::format("{}.{}", job, number); }

[[noreturn]] void refuse_job_file(const std::string& path, const std::string& why) {
  throw ApiError(400, "bad_request", sys::format("cannot put {} into the job: {}", path, why));
}

}  // namespace

boost::json::array upload_job_files(Broker& broker, const std::string& job,
                                    const std::map<std::string, std::string>& files) {
  boost::json::array described;
  for (const auto& [path, local] : files) {
    const sys::Fd file = sys::open_file(local, O_RDONLY);
    put_object(broker, patch_bucket, job_file_object(job, described.size()), file.get());
    described.push_back({{"path", path}, {"executable", (sys::stat_of(file.get()).st_mode & S_IXUSR) != 0}});
  }
  return described;
}

JobFiles::JobFiles(const Service& service, const std::string& job, const Fields& message) {
  if (!message.has("files")) return;
  const auto* described = message.members().at("files").if_array();
  if (described == nullptr || described->size() > ipc::SubmitOptions::most_files ||
      !std::ranges::all_of(*described, &boost::json::value::is_object)) {
    throw ApiError(400, "bad_request",
                   sys::format("files must be an array of at most {} objects", ipc::SubmitOptions::most_files));
  }
  Broker broker(service.options.broker);
  for (const auto& one : *described) {
    const Fields fields(one.get_object(), {"path", "executable"});
    File file{fields.word("path"), fields.flag("executable"), open_scratch_file(service)};
    try {
      if (!get_object(broker, patch_bucket, job_file_object(job, files_.size()), file.content.get()))
        refuse_job_file(file.path, "the broker no longer has it; submit the job again");
    } catch (const sys::Error& error) {
      if (error.code() != 0) throw;  // The connection, or this runner's disk.
      refuse_job_file(file.path, error.what());
    }
    files_.push_back(std::move(file));
  }
}

void JobFiles::put_into(const Agent& agent, const std::stop_token& stop) const {
  for (const auto& file : files_) {
    try {
      const auto opened = e2b::open_inside(agent, {.kind = ipc::FileCall::Kind::write, .path = file.path},
                                           [&] { return stop.stop_requested(); });
      sys::must("read it", ::lseek, file.content.get(), 0, SEEK_SET);
      sys::copy_content(file.content.get(), opened.file.get(), file.path);
      if (file.is_executable) sys::must("make it executable", ::fchmod, opened.file.get(), 0755);
    } catch (const sys::Error& error) {
      refuse_job_file(file.path, error.what());
    } catch (const ApiError& error) {
      if (error.status > 404 && error.status != 507) throw;
      refuse_job_file(file.path, error.what());
    }
  }
}

}  // namespace hutch::runner
