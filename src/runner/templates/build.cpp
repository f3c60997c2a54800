#include "runner/templates/build.h"

#include "runner/background.h"
#include "runner/e2b/calls.h"
#include "runner/store/event_log.h"
#include "runner/templates/names.h"
#include "sys/files.h"

namespace hutch::runner::templates {
namespace {

constexpr auto level_names = std::to_array<std::string_view>({"debug", "info", "warn", "error"});
constexpr int64_t most_entries_in_page = 100;

// Terminals get colours and progress bars, and a log only their text.
std::string as_log_text(std::string_view raw) {
  std::string text;
  for (size_t at = 0; at < raw.size(); ++at) {
    if (raw.substr(at).starts_with("\033[")) {
      at = std::min(raw.find_first_not_of("0123456789;?", at + 2), raw.size());
    } else {
      text += raw[at];
    }
  }
  return sys::printable(text, "\t\n");
}

boost::json::array entries_from_level(const boost::json::object& progress, const Request& request) {
  const std::string least = request.parameter("level");
  const auto* const first = least.empty() ? level_names.begin() : std::ranges::find(level_names, least);
  if (first == level_names.end()) throw ApiError(400, "bad_request", "level must be debug, info, warn or error");
  boost::json::array entries;
  for (const auto& entry : progress.at("logEntries").as_array()) {
    if (std::find(first, level_names.end(), std::string_view(entry.at("level").as_string())) != level_names.end())
      entries.push_back(entry);
  }
  return entries;
}

boost::json::array one_page(const boost::json::array& entries, int64_t offset, const Request& request) {
  const int64_t limit = Parameters(request, {}).number("limit", most_entries_in_page, 0);
  const int64_t start = std::min(offset, std::ssize(entries));
  const int64_t count = std::min({limit, most_entries_in_page, std::ssize(entries) - start});
  return boost::json::array(entries.begin() + start, entries.begin() + start + count);
}

}  // namespace

Build::Build(const sys::Path& folder, Order wanted)
    : id(new_build_id()), order(std::move(wanted)), template_id(Reference{order.name}.id()), file_(folder / id) {
  sys::make_directories(folder);
  save();
}

boost::json::object Build::stored_progress(const sys::Path& folder, const std::string& id) {
  const auto text = is_build_id(id) ? sys::try_read_file(folder / id, 64 * sys::mebibyte) : std::nullopt;
  boost::system::error_code error;
  const boost::json::value stored = boost::json::parse(text.value_or(""), error);
  if (!stored.is_object()) return {};
  const Fields fields(stored.get_object());
  boost::json::object progress = fields.object("progress");
  if (!progress.empty() && !sys::is_one_of(Fields(progress).text("status"), {"ready", "error"})) {
    progress["status"] = "error";
    progress["reason"] = {{"message", "the runner ended during the build; build again"}, {"step", fields.text("step")}};
  }
  return progress;
}

boost::json::object Build::describe() const {
  constexpr std::array states{"waiting", "building", "ready", "error"};
  boost::json::object progress{{"templateID", template_id},
                               {"buildID", id},
                               {"status", states.at(static_cast<size_t>(state_))},
                               {"logEntries", entries_}};
  if (state_ == State::error) progress["reason"] = {{"message", failure_}, {"step", step_}};
  return progress;
}

// A power failure may cost a log, but never a template.
void Build::save() const {
  const boost::json::object stored{{"version", 1}, {"step", step_}, {"progress", describe()}};
  sys::replace_file(file_, boost::json::serialize(stored), false);
}

bool Build::begin() {
  const std::scoped_lock lock(mutex_);
  if (state_ != State::waiting) return false;
  state_ = State::building;
  return true;
}

void Build::enter(const std::string& step) {
  const std::scoped_lock lock(mutex_);
  if (state_ != State::building) return;
  step_ = step;
  save();
}

void Build::append(Level level, std::string_view message) {
  entries_.push_back({{"timestamp", e2b::iso_time(unix_milliseconds())},
                      {"level", level_names.at(static_cast<size_t>(level))},
                      {"step", step_},
                      {"message", as_log_text(message)}});
}

void Build::log(Level level, std::string_view message) {
  const std::scoped_lock lock(mutex_);
  if (state_ == State::building) append(level, message);
}

void Build::log_output(std::string_view line) {
  constexpr size_t most_output_bytes = sys::mebibyte;
  constexpr size_t bytes_of_entry = 100;
  const std::scoped_lock lock(mutex_);
  if (state_ != State::building || output_bytes_ > most_output_bytes) return;
  append(Level::info, line);
  output_bytes_ += line.size() + bytes_of_entry;
  if (output_bytes_ > most_output_bytes)
    append(Level::warn, "the log is full, so further output is dropped, but for the last lines of a step that fails");
}

void Build::succeed() {
  const std::scoped_lock lock(mutex_);
  if (state_ != State::building) return;
  state_ = State::ready;
  log_failure_of([this] { save(); });
}

void Build::fail(const std::string& why) {
  const std::scoped_lock lock(mutex_);
  if (state_ == State::ready || state_ == State::error) return;
  append(Level::error, why);
  failure_ = as_log_text(why);
  state_ = State::error;
  stop_.request_stop();
  log_failure_of([this] { save(); });
}

boost::json::object Build::progress() const {
  const std::scoped_lock lock(mutex_);
  return describe();
}

bool Build::has_begun() const {
  const std::scoped_lock lock(mutex_);
  return state_ != State::waiting;
}

bool Build::has_ended() const {
  const std::scoped_lock lock(mutex_);
  return state_ == State::ready || state_ == State::error;
}

boost::json::object status_page(boost::json::object progress, const Request& request) {
  const int64_t offset = Parameters(request, {}).number("logsOffset", 0, 0);
  const boost::json::array page = one_page(entries_from_level(progress, request), offset, request);
  boost::json::array lines;
  for (const auto& entry : page) lines.push_back(entry.at("message"));
  progress["logEntries"] = page;
  progress["logs"] = std::move(lines);
  return progress;
}

boost::json::object log_page(const boost::json::object& progress, const Request& request) {
  const bool goes_back = request.parameter("direction") == "backward";
  const std::string cursor = e2b::iso_time(Parameters(request, {}).number("cursor", goes_back ? INT64_MAX : 0, 0));
  boost::json::array entries;
  for (auto& entry : entries_from_level(progress, request)) {
    const std::string_view time = entry.at("timestamp").as_string();
    if (goes_back ? time <= cursor : time >= cursor) entries.push_back(std::move(entry));
  }
  if (goes_back) std::ranges::reverse(entries);
  return {{"logs", one_page(entries, 0, request)}};
}

}  // namespace hutch::runner::templates
