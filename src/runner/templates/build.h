#pragma once

#include <mutex>
#include <stop_token>

#include "runner/api/fields.h"
#include "sys/path.h"

namespace hutch::runner::templates {

// What was asked for before the recipe came.
struct Order {
  std::string name;
  Strings tags;
  int64_t cpus = 0;  // Each of these is 0 if it was left out.
  int64_t memory_mb = 0;
  int64_t free_disk_mb = 0;
};

// One build as its client sees it: a state and a log, which a file keeps. Safe among threads.
class Build {
 public:
  enum class Level : uint8_t { debug, info, warn, error };

  // Its file has the name of its id.
  Build(const sys::Path& folder, Order wanted);
  // As `progress` gives it, of one that no longer runs. If it never finished, its runner has ended. Empty if unknown.
  static boost::json::object stored_progress(const sys::Path& folder, const std::string& id);

  // False if it has begun before, or has ended.
  bool begin();
  // What follows belongs to this step, by the name that the SDKs know.
  void enter(const std::string& step);
  void log(Level level, std::string_view message);
  // For a command's own lines, which are dropped past a limit.
  void log_output(std::string_view line);
  // The first of these two counts. A failure also stops the work.
  void succeed();
  void fail(const std::string& why);

  // `templateID`, `buildID`, `status`, all `logEntries`, and a `reason` if it has failed.
  [[nodiscard]] boost::json::object progress() const;
  [[nodiscard]] bool has_begun() const;
  [[nodiscard]] bool has_ended() const;
  [[nodiscard]] std::stop_token stop_token() const { return stop_.get_token(); }

  const std::string id;
  const Order order;
  const std::string template_id;
  const Clock::time_point created = Clock::now();

 private:
  enum class State : uint8_t { waiting, building, ready, error };

  // The mutex must be held for these.
  void append(Level level, std::string_view message);
  [[nodiscard]] boost::json::object describe() const;
  void save() const;

  sys::Path file_;
  std::stop_source stop_;
  mutable std::mutex mutex_;
  State state_ = State::waiting;
  std::string step_ = "base";
  std::string failure_;
  boost::json::array entries_;
  size_t output_bytes_ = 0;
};

// The replies of the routes `status` and `logs`.
boost::json::object status_page(boost::json::object progress, const Request& request);
boost::json::object log_page(const boost::json::object& progress, const Request& request);

}  // namespace hutch::runner::templates
