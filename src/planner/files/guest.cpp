#include "planner/files/guest.h"

#include <sys/random.h>

#include "planner/files/grants.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

constexpr std::string_view guest_workspace = "/workspace";

bool is_guests_scratch(const MountStep& step) {
  return step.purpose == Purpose::temporary && step.kind == MountStep::Kind::tmpfs &&
         sys::is_one_of(step.target, {"/tmp", "/var/tmp", guest_workspace});
}

std::string new_boot_id() {
  std::array<uint16_t, 8> parts{};
  sys::must("get random bytes", ::getrandom, parts.data(), sizeof parts, 0);
  return sys::format("{:04x}{:04x}-{:04x}-4{:03x}-a{:03x}-{:04x}{:04x}{:04x}\n", parts[0], parts[1], parts[2],
                     parts[3] >> 4, parts[4] >> 4, parts[5], parts[6], parts[7]);
}

}  // namespace

plan::Guest guest_kind(const Policy& policy, const Site& site) {
  if (!policy.is_guest) return plan::Guest::none;
  if (!policy.image || !policy.process.root) return plan::Guest::plain;
  // Earlier releases kept its home apart, and made every file there root's. Such a guest stays as it was.
  const Path home = site.files.resolve("/home").path / plan::guest_name;
  const Path kept_home = state_step(policy, site, home, S_IFDIR, Origin::hutch()).source;
  return site.files.inspect(kept_home).error == 0 ? plan::Guest::plain : plan::Guest::machine;
}

BaseView with_guest_folders(BaseView base, const Policy& policy, const Site& site) {
  const plan::Guest kind = guest_kind(policy, site);
  if (kind == plan::Guest::machine) {
    std::erase_if(base.steps, is_guests_scratch);
    // Images and build steps keep folders in /run. A container engine needs all of it new at each start.
    for (auto& step : base.steps) {
      if (step.target == Path("/run") && !policy.process.containers) step.target = Path("/run/hutch");
    }
    base.home = Path("/home") / plan::guest_name;
  } else if (kind == plan::Guest::plain) {
    base.steps.push_back(state_step(policy, site, base.home, S_IFDIR, Origin::hutch()));
    if (!policy.image && policy.files.view == config::ViewKind::system)
      base.steps.push_back(temporary_step(policy, site.facts, Path(guest_workspace), 0755, Origin::hutch()));
  }
  return base;
}

void drop_idle_covers(std::vector<Restrictions::Target>& hidden, const Policy& policy, const Site& site,
                      const Layout& granted) {
  if (!policy.is_guest) return;
  std::erase_if(hidden, [&](const Restrictions::Target& target) {
    const auto is_granted = [&](const MountStep* step) { return step->kind != MountStep::Kind::tmpfs; };
    return target.origin.is_flag() && granted.cover(target.path).kind == MountStep::Kind::tmpfs &&
           std::ranges::none_of(granted.mounts_within(target.path), is_granted) &&
           (site.image == nullptr || !site.image->exists(target.path));
  });
}

void finish_guest_view(Steps& steps, const Policy& policy, const Site& site) {
  if (!policy.is_guest) return;
  for (auto& step : steps) {
    if (is_guests_scratch(step)) step = state_step(policy, site, step.target, S_IFDIR, Origin::hutch());
  }
  // Init completes a machine's own, so that root can change it.
  if (guest_kind(policy, site) == plan::Guest::machine) {
    std::erase_if(steps,
                  [](const MountStep& step) { return step.target == Path("/etc/hosts") && !step.content.empty(); });
  }
  // The kernel gives no fresh /proc to a container or a nested sandbox once a part of this one is covered.
  if (policy.process.containers || policy.process.nested || policy.process.prefers_nested) return;
  MountStep boot_id = generated_step(Path("/proc/sys/kernel/random/boot_id"), new_boot_id(), Origin::hutch());
  boot_id.kind = MountStep::Kind::data;
  boot_id.mode = 0444;
  boot_id.read_only = boot_id.optional = true;
  insert_step(steps, std::move(boot_id));
}

}  // namespace hutch::planner
