#include "supervisor/launch/sandbox.h"

#include "images/id_maps.h"
#include "sandbox/become_sandbox.h"
#include "sandbox/network.h"
#include "sandbox/sparse_namespace.h"
#include "supervisor/launch/diagnosis.h"
#include "supervisor/launch/teardown.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/mounts.h"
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

// Only the host's root can id-map a mount, so these are made before the clone.
std::vector<sys::Fd> make_disowned_mounts(const plan::View& view) {
  std::vector<sys::Fd> mounts(view.steps.size());
  sys::Fd mapping;
  for (size_t i = 0; i < mounts.size(); ++i) {
    if (!view.steps[i].disowned) continue;
    if (!mapping) mapping = sys::make_disowning_namespace();
    mounts[i] = sys::clone_disowned_tree(view.steps[i].source, mapping.get());
  }
  return mounts;
}

}  // namespace

Sandbox::Sandbox(const plan::Plan& plan) : plan_(plan) {
  create_host_paths(plan);
  sandbox::Inheritance inheritance{.mounts = make_disowned_mounts(plan.view),
                                   .skips_host_mounts = sandbox::can_skip_host_mounts(plan)};
  std::tie(channel, inheritance.supervisor) = ipc::Channel::pair();
  std::tie(spawner, inheritance.spawner) = ipc::Channel::pair();
  try {
    const auto become_init = [&] {
      channel.close();
      return sandbox::become_sandbox(plan, inheritance);
    };

    init_ = sys::fork_child(become_init, sandbox::clone_flags(plan, inheritance));
  } catch (const sys::Error& error) {
    throw with_diagnosis(error);
  }
  side_by_side_.emplace(init_.pid());
}

ipc::Received Sandbox::expect_from_init() const {
  auto news = channel.receive();
  if (!news) throw sys::Error("the sandbox's first process died during set-up; `hutch doctor` may say why");
  if (const auto* failure = news->as<ipc::Failure>()) throw with_diagnosis(failure->error());
  return std::move(*news);
}

void Sandbox::provide_network(const std::function<void(int)>& before_proceeding) {
  if (plan_.engine) {
    side_by_side_->end();
    images::map_subordinate_ids(plan_.engine->ids, init_.pid());
    channel.send(ipc::Proceed{});
    expect_from_init();
  }
  if (plan_.process.other_ids) {
    side_by_side_->end();
    images::map_subordinate_ids(*plan_.process.other_ids, init_.pid());
    channel.send(ipc::Proceed{});
  }
  sandbox::Network network;
  try {
    const bool has_own_users = (plan_.process.namespaces & CLONE_NEWUSER) != 0;
    if (plan_.network.isolated) network = sandbox::create_network(plan_.network, has_own_users ? init_.pidfd() : -1);
  } catch (const sys::Error& error) {
    if (channel.has_input()) expect_from_init();  // It failed first, and its reason is the real one.
    throw with_diagnosis(error);
  }
  side_by_side_->end();
  listeners = std::move(network.listeners);
  if (before_proceeding) before_proceeding(network.handle.get());
  channel.send(ipc::Proceed{}, network.handle ? std::vector{network.handle.get()} : std::vector<int>{});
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
  root.reset();
  mount_table.reset();
  mount_namespace.reset();
  network_namespace.reset();
  kill();
  plan::Teardown teardown = verify_teardown(init_, pid_namespace.get());
  teardown.killed += ended ? ended->killed : 0;
  return teardown;
}

}  // namespace hutch::supervisor
