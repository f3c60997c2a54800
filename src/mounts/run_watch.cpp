#include "mounts/run_watch.h"

#include "sys/error.h"

namespace hutch::mounts {

RunWatch::RunWatch(sys::EventLoop& loop, ipc::WatchRun run, bool starts_late)
    : orders(std::move(run)), is_late(starts_late), loop_(loop) {}

void RunWatch::send_orders(const Handles& handles, bool has_ended) {
  ipc::WatchChannel theirs;
  std::tie(channel_, theirs) = ipc::WatchChannel::pair();
  ipc::WatchRun run = orders;
  run.has_ended = has_ended;
  run.is_late = is_late || has_ended;
  std::vector<int> descriptors;
  for (const int handle : {theirs.fd(), handles.init, handles.covers, handles.copies, handles.config_folder,
                           handles.root, handles.mount_namespace}) {
    run.has_handle.push_back(handle >= 0 ? 1 : 0);
    if (handle >= 0) descriptors.push_back(handle);
  }
  engine_->send(std::move(run), descriptors);
}

void RunWatch::begin(const Handles& handles) {
  if (!engine_) start();
  send_orders(handles, false);
  while (!is_late && !std::holds_alternative<ipc::Ready>(hear())) {
  }
  news_ = loop_.on(channel_.fd(), [this] { hear(); });
}

ipc::WatchMessage RunWatch::hear() {
  auto news = channel_.receive();
  const auto* failure = news ? news->as<ipc::Failure>() : nullptr;
  if (!news || failure != nullptr) {
    throw sys::Error("cannot hold the changes to protected files: " +
                     (failure != nullptr ? failure->message : "the engine was killed"));
  }
  if (const auto* notice = news->as<ipc::Warning>(); notice != nullptr && on_notice) on_notice(notice->text);
  return std::move(news->message);
}

ipc::Reviewed RunWatch::review() {
  news_.reset();
  on_notice = {};
  for (bool is_last_try = false;; is_last_try = true) {
    try {
      channel_.send(ipc::RunEnds{});
      engine_->hurry();
      for (;;) {
        if (auto news = hear(); auto* reviewed = std::get_if<ipc::Reviewed>(&news)) return std::move(*reviewed);
      }
    } catch (const sys::Error& error) {
      if (is_last_try) {
        return {
            .warnings = {sys::format("{}; look for new settings and hooks before you open the project", error.what())}};
      }
    }
    // Another can still check the host's side.
    engine_ = ipc::Engine::after(Milliseconds(0));
    send_orders({}, true);
  }
}

}  // namespace hutch::mounts
