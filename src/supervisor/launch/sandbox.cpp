#include "supervisor/launch/sandbox.h"

#include "images/id_maps.h"
#include "sandbox/network.h"
#include "supervisor/launch/diagnosis.h"
#include "supervisor/launch/teardown.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"

namespace hutch::supervisor {
namespace {

void create_host_paths(const plan::Plan& plan) {
  for (const auto& directory : plan.host_directories) sys::make_directories(directory);
  for (const auto& file : plan.host_files) {
    sys::make_directories(sys::parent_path(file));
    sys::open_file(file, O_RDONLY | O_CREAT | O_NOFOLLOW, 0600);
  }
}

}  // namespace

Sandbox::Sandbox(const plan::Plan& plan, HeadStart head_start) : plan_(plan) {
  create_host_paths(plan);
  std::optional<FirstProcess> early = head_start.take(plan);
  FirstProcess init = early ? std::move(*early) : start_first_process(plan);
  init_ = std::move(init.child);
  channel = std::move(init.channel);
  spawner = std::move(init.spawner);
  side_by_side_ = init.side_by_side;
  init_makes_network_ = init.makes_network;
}

ipc::InitReceived Sandbox::expect_from_init() const {
  auto news = channel.receive();
  if (!news) throw sys::Error("the sandbox's first process died during set-up; `hutch doctor` may say why");
  if (const auto* failure = news->as<ipc::Failure>()) throw with_diagnosis(failure->error());
  return std::move(*news);
}

void Sandbox::provide_network(const std::function<void(int)>& before_proceeding) {
  if (plan_.containers) {
    side_by_side_->end();
    images::map_subordinate_ids(plan_.containers->ids, init_.pid());
    channel.send(ipc::Proceed{});
    expect_from_init();
  } else if (plan_.process.other_ids) {
    side_by_side_->end();
    images::map_subordinate_ids(*plan_.process.other_ids, init_.pid());
    channel.send(ipc::Proceed{});
  }
  sandbox::Network network;
  if (init_makes_network_) network.handle = std::move(expect_from_init().descriptors.at(0));
  try {
    const bool has_own_users = (plan_.process.namespaces & CLONE_NEWUSER) != 0;
    if (init_makes_network_) {
      network.listeners = sandbox::configure_network(network.handle.get(), plan_.network);
    } else if (plan_.network.isolated) {
      network = sandbox::create_network(plan_.network, has_own_users ? init_.pidfd() : -1);
    }
  } catch (const sys::Error& error) {
    if (channel.has_input()) expect_from_init();  // It failed first, and its reason is the real one.
    throw with_diagnosis(error);
  }
  side_by_side_->end();
  listeners = std::move(network.listeners);
  if (before_proceeding) before_proceeding(network.handle.get());
  channel.send(ipc::Proceed{},
               network.handle && !init_makes_network_ ? std::vector{network.handle.get()} : std::vector<int>{});
  network_namespace = std::move(network.handle);
}

void Sandbox::await_view() {
  auto handles = expect_from_init().descriptors;
  pid_namespace = std::move(handles.at(0));
  mount_namespace = std::move(handles.at(1));
  mount_table = std::move(handles.at(2));
  root = std::move(handles.at(3));
  if (handles.size() > 4) copies = std::move(handles[4]);
}

sys::Fd Sandbox::await_ready() {
  auto handles = expect_from_init().descriptors;
  return handles.empty() ? sys::Fd() : std::move(handles[0]);
}

bool Sandbox::hear_init() {
  auto news = channel.receive();
  if (!news) return false;
  if (const auto* warning = news->as<ipc::Warning>()) warnings.push_back(warning->text);
  if (const auto* failure = news->as<ipc::Failure>()) warnings.push_back(failure->message);
  if (const auto* last = news->as<ipc::Ended>()) ended = *last;
  return !ended;
}

plan::Teardown Sandbox::tear_down() {
  // The network namespace stays until the run ends: the kernel's clean-up of it would delay the view's.
  root.reset();
  mount_table.reset();
  mount_namespace.reset();
  kill();
  plan::Teardown teardown = verify_teardown(init_, pid_namespace.get());
  teardown.killed += ended ? ended->killed : 0;
  return teardown;
}

}  // namespace hutch::supervisor
