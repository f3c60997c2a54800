#include "runner/e2b/file_calls.h"

#include "runner/e2b/guest_commands.h"
#include "sys/path.h"

namespace hutch::runner::e2b {
namespace {

using Kind = ipc::FileCall::Kind;

ipc::AnswerChannel ask_inside(const Agent& agent, const ipc::FileCall& wanted) {
  for (const auto& text : {wanted.path, wanted.destination, wanted.user}) {
    if (text.find('\0') != std::string::npos || text.size() > PATH_MAX)
      throw ApiError(400, "bad_request", "a path has at most 4096 bytes, and no NUL");
  }
  auto [ours, theirs] = ipc::AnswerChannel::pair();
  agent.spawner().send(wanted, {theirs.fd()});
  return std::move(ours);
}

// The next batch, or nothing after the last. It must not block.
std::optional<ipc::AnswerReceived> next_answer(const ipc::AnswerChannel& channel) {
  auto news = channel.receive();
  if (!news) throw ApiError(502, "sandbox_ended", "the sandbox has ended, or has killed the process that did this");
  if (const auto* failure = news->as<ipc::Failure>()) throw file_error(failure->code, failure->message);
  return news->as<ipc::FileEntries>() != nullptr ? std::move(news) : std::nullopt;
}

std::optional<ipc::AnswerReceived> await_answer(const ipc::AnswerChannel& channel,
                                                const std::function<bool()>& is_given_up) {
  while (!sys::wait_readable(channel.fd(), Milliseconds(250))) {
    if (is_given_up()) throw ApiError(503, "shutting_down", "the call was given up");
  }
  return next_answer(channel);
}

bool has_left(const http::Stream& peer) { return !peer.is_open() || peer.stop_token().stop_requested(); }

std::optional<ipc::AnswerReceived> await_answer(const ipc::AnswerChannel& channel, const http::Stream& peer) {
  return await_answer(channel, [&] { return has_left(peer); });
}

std::vector<ipc::FileEntry>& entries_in(ipc::AnswerReceived& answer) {
  return std::get<ipc::FileEntries>(answer.message).entries;
}

boost::json::object entry_json(const ipc::FileEntry& entry) {
  std::string permissions = S_ISDIR(entry.mode) ? "d" : S_ISLNK(entry.mode) ? "L" : "-";
  for (int bit = 8; bit >= 0; --bit) permissions += ((entry.mode >> bit) & 1) != 0 ? "xwr"[bit % 3] : '-';
  // As in E2B, a link has the type of what it leads to.
  const char* type = S_ISDIR(entry.target_mode)   ? "FILE_TYPE_DIRECTORY"
                     : S_ISLNK(entry.target_mode) ? "FILE_TYPE_SYMLINK"
                                                  : "FILE_TYPE_FILE";
  boost::json::object json{{"name", sys::as_utf8(sys::base_name(entry.path))},
                           {"type", type},
                           {"path", sys::as_utf8(entry.path)},
                           {"size", std::to_string(entry.size)},
                           {"mode", entry.target_mode & 0777},
                           {"permissions", permissions},
                           {"owner", sys::as_utf8(entry.owner)},
                           {"group", sys::as_utf8(entry.group)},
                           {"modifiedTime", iso_time(entry.modified / 1'000'000)}};
  if (S_ISLNK(entry.mode)) json["symlinkTarget"] = sys::as_utf8(entry.link);
  if (!entry.metadata.empty()) json["metadata"] = json_of(entry.metadata);
  return json;
}

boost::json::object change_json(const ipc::FileEntry& entry, bool includes_entry) {
  constexpr std::array names{"UNSPECIFIED", "CREATE", "WRITE", "REMOVE", "RENAME", "CHMOD"};
  boost::json::object json{{"name", sys::as_utf8(entry.watched_name)},
                           {"type", std::string("EVENT_TYPE_") + names.at(static_cast<size_t>(entry.change))}};
  if (includes_entry && entry.mode != 0) json["entry"] = entry_json(entry);
  return json;
}

std::optional<Reply> list_folder(const ipc::AnswerChannel& channel, Call& call) {
  std::string text = R"({"entries":[)";
  bool is_first = true;
  while (auto answer = await_answer(channel, call.connection)) {
    for (const auto& entry : entries_in(*answer))
      text += (std::exchange(is_first, false) ? "" : ",") + boost::json::serialize(entry_json(entry));
    if (text.size() > 64 * sys::mebibyte)
      throw ApiError(400, "too_large", "the listing is over 64 MiB; lower its depth");
  }
  return Reply{.body = std::move(text += "]}")};
}

Activity::Watcher start_watching(const Inside& sandbox, const Fields& message, const Call& call) {
  const ipc::FileCall wanted{.kind = Kind::watch,
                             .path = message.text("path"),
                             .depth = message.flag("recursive") ? 0U : 1U,
                             .user = call.user()};
  Activity::Watcher watcher{ask_inside(*sandbox.agent, with_defaults(sandbox.spec, wanted)),
                            message.flag("includeEntry")};
  await_answer(watcher.channel, call.connection);
  return watcher;
}

[[noreturn]] void stream_changes(const Activity::Watcher& watcher, Call& call) {
  call.send(boost::json::object{{"start", boost::json::object()}});
  for (;;) {
    call.wait_on(boost::json::object{{"keepalive", boost::json::object()}});
    auto answer =
        sys::wait_readable(watcher.channel.fd(), Milliseconds(100)) ? next_answer(watcher.channel) : std::nullopt;
    if (!answer) continue;
    std::string frames;
    for (const auto& entry : entries_in(*answer)) {
      frames += envelope(
          boost::json::serialize(boost::json::object{{"filesystem", change_json(entry, watcher.includes_entries)}}));
    }
    call.send_frames(frames);
  }
}

// For clients that poll.
boost::json::object answer_watcher_call(const Inside& sandbox, const std::string& method, const Fields& message,
                                        const Call& call) {
  constexpr size_t most_watchers = 32;
  auto& watchers = sandbox.activity->watchers;
  const auto made =
      method == "CreateWatcher" ? std::make_shared<Activity::Watcher>(start_watching(sandbox, message, call)) : nullptr;
  const std::scoped_lock lock(sandbox.activity->mutex);
  if (made) {
    if (watchers.size() >= most_watchers)
      throw ApiError(429, "too_many", sys::format("a sandbox has at most {} watchers; remove some", most_watchers));
    return {{"watcherId", watchers.emplace(new_id(), made).first->first}};
  }
  const auto found = watchers.find(message.text("watcherId"));
  if (found == watchers.end()) throw ApiError(404, "not_found", "there is no such watcher; create one");
  if (method == "RemoveWatcher") {
    watchers.erase(found);
    return {};
  }
  boost::json::array events;
  while (events.size() < 10'000 && found->second->channel.has_input()) {
    auto answer = next_answer(found->second->channel);
    if (!answer) break;
    for (const auto& entry : entries_in(*answer)) events.push_back(change_json(entry, found->second->includes_entries));
  }
  return {{"events", events}};
}

}  // namespace

ApiError file_error(int code, const std::string& message) {
  if (message.starts_with(ipc::unknown_user)) return {401, "unauthorized", message};
  // clang-format off
  switch (code) {
    case ENOENT: return {404, "not_found", message};
    case EEXIST: return {409, "conflict", message};
    case EACCES: case EPERM: case EROFS: case EBUSY: return {403, "forbidden", message};
    case ENOSPC: case EDQUOT: case EFBIG: return {507, "too_large", message};
    case EMFILE: case EAGAIN: return {429, "too_many", message};
    case EIO: case ENOMEM: case 0: return {500, "internal", message};
    default: return {400, "bad_request", message};
  }
  // clang-format on
}

OpenedFile open_inside(const Agent& agent, const ipc::FileCall& wanted, const http::Stream& peer) {
  return open_inside(agent, wanted, [&] { return has_left(peer); });
}

OpenedFile open_inside(const Agent& agent, const ipc::FileCall& wanted, const std::function<bool()>& is_given_up) {
  ipc::AnswerReceived answer = await_answer(ask_inside(agent, wanted), is_given_up).value();
  return {std::move(entries_in(answer).at(0)), std::move(answer.descriptors.at(0))};
}

std::optional<Reply> answer_file_call(const Inside& sandbox, const std::string& method, Call& call) {
  const Fields message = call.message();
  if (method == "WatchDir") stream_changes(start_watching(sandbox, message, call), call);
  if (sys::is_one_of(method, {"CreateWatcher", "GetWatcherEvents", "RemoveWatcher"}))
    return call.finish(answer_watcher_call(sandbox, method, message, call));
  const std::map<std::string, Kind> kinds{{"Stat", Kind::stat},
                                          {"ListDir", Kind::list},
                                          {"MakeDir", Kind::make_directory},
                                          {"Move", Kind::move},
                                          {"Remove", Kind::remove}};
  if (!kinds.contains(method)) throw ApiError(501, "not_served", "filesystem.Filesystem has no such call");
  const ipc::FileCall wanted{
      .kind = kinds.at(method),
      .path = message.text(method == "Move" ? "source" : "path"),
      .destination = message.text("destination"),
      .depth = static_cast<uint32_t>(std::max<int64_t>(message.number("depth", 1, UINT32_MAX), 1)),
      .user = call.user()};
  if (wanted.kind == Kind::remove && wanted.path.empty()) throw ApiError(400, "bad_request", "name the path to remove");
  const ipc::AnswerChannel channel = ask_inside(*sandbox.agent, with_defaults(sandbox.spec, wanted));
  if (wanted.kind == Kind::list) return list_folder(channel, call);
  auto answer = await_answer(channel, call.connection);
  return call.finish(answer ? boost::json::object{{"entry", entry_json(entries_in(*answer).at(0))}}
                            : boost::json::object());
}

}  // namespace hutch::runner::e2b
