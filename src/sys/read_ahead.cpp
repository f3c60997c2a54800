#include "sys/read_ahead.h"

#include <mutex>

#include "sys/error.h"

namespace hutch::sys {

std::shared_ptr<ReadAhead::Task> ReadAhead::offer(std::shared_ptr<const Fd> parent, std::string name) {
  auto job = std::make_shared<Task>(std::move(parent), std::move(name));
  try {
    if (!thread_.joinable()) thread_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
  } catch (const std::system_error&) {
    return job;  // At the limit of processes, the walk does it all.
  }
  const std::scoped_lock lock(mutex_);
  jobs_.push_back(job);
  has_jobs_.notify_one();
  return job;
}

std::optional<Listing> ReadAhead::claim(Task& job) {
  if (!job.is_taken.test_and_set()) return std::nullopt;
  job.is_done.wait(false);
  if (job.listing) waiting_names_ -= job.listing->names.size();
  return std::move(job.listing);
}

void ReadAhead::read(Task& job) try {
  constexpr size_t most_waiting_names = 50'000;
  const Fd directory = try_open_exact(job.name, O_RDONLY | O_DIRECTORY, job.parent->get());
  if (!directory || waiting_names_ > most_waiting_names) return;
  Listing listing{.names = list_directory(".", directory.get())};
  if (listing.names.size() <= most_waiting_names) {
    for (const auto& entry : listing.names) listing.statuses.push_back(try_lstat(entry.name, directory.get()));
  }
  waiting_names_ += listing.names.size();
  job.listing = std::move(listing);
} catch (const Error&) {
  job.listing.reset();  // The walk meets the same failure, and knows what to make of it.
}

void ReadAhead::work(const std::stop_token& stop) {
  for (;;) {
    std::unique_lock lock(mutex_);
    if (!has_jobs_.wait(lock, stop, [this] { return !jobs_.empty(); }) || stop.stop_requested()) return;
    const std::shared_ptr<Task> job = jobs_.back().lock();
    jobs_.pop_back();
    lock.unlock();
    if (!job || job->is_taken.test_and_set()) continue;
    read(*job);
    job->is_done = true;
    job->is_done.notify_one();
  }
}

}  // namespace hutch::sys
