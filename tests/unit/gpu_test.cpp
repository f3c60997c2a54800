// --gpu, on made-up trees of devices.

#include <gtest/gtest.h>

#include <algorithm>

#include "made_up_host.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

class Gpu : public testing::Test {
 protected:
  void add_nvidia() {
    for (const char* name : {"nvidia0", "nvidiactl", "nvidia-uvm", "nvidia-modeset"})
      host.add_device(std::string("/dev/") + name);
    host.add_directory("/sys/module/nvidia");
    host.add_file("/usr/lib/x86_64-linux-gnu/libcuda.so.550.1");
    host.add_link("/usr/lib/x86_64-linux-gnu/libcuda.so.1", "libcuda.so.550.1");
    host.add_file("/usr/bin/nvidia-smi", "", 0755);
  }

  void make_plan(bool in_image = false) {
    std::vector flags{config::Setting::flag(config::Key::gpu, "true")};
    host.add_directory("/srv/image/bin");
    if (in_image) flags.push_back(config::Setting::flag(config::Key::image, "/srv/image"));
    plan = host.plan(flags);
  }

  // Each as "TARGET", or "TARGET <- SOURCE".
  [[nodiscard]] Strings granted() const {
    Strings found;
    for (const auto& step : plan.view.steps) {
      const std::string from = step.source.empty() ? step.content : step.source.text();
      if (step.origin.text == "--gpu")
        found.push_back(step.target.text() + (from == step.target.text() ? "" : " <- " + from));
    }
    return found;
  }

  MadeUpHost host;
  plan::Plan plan;
};

TEST_F(Gpu, NoneIsARefusal) { EXPECT_THROW(make_plan(), sys::Error); }

TEST_F(Gpu, NvidiaGetsItsComputeNodesAndThePlanNamesThem) {
  add_nvidia();
  make_plan();
  EXPECT_EQ(granted(), (Strings{"/dev/nvidia-uvm", "/dev/nvidia0", "/dev/nvidiactl", "/sys/module/nvidia"}));
  const auto gap = std::ranges::find(plan.unenforced, "gpu", &plan::Unenforced::id);
  ASSERT_NE(gap, plan.unenforced.end());
  EXPECT_NE(gap->reason.find("/dev/nvidiactl"), std::string::npos);
}

TEST_F(Gpu, AmdAndIntelGetTheirRenderNodesAndOnlyTheirOwnPartOfSys) {
  const std::string card = "/sys/devices/pci0/0000:03:00.0";
  for (const char* node : {"/dev/kfd", "/dev/dri/renderD128", "/dev/dri/card0"}) host.add_device(node);
  host.add_file(card + "/drm/renderD128/dev", "226:128\n");
  host.add_link(card + "/drm/renderD128/device", "../../../0000:03:00.0");
  host.add_link("/sys/class/drm/renderD128", card + "/drm/renderD128");
  host.add_link("/sys/dev/char/226:128", card + "/drm/renderD128");
  host.add_directory("/sys/devices/virtual/kfd/kfd");
  host.add_link("/sys/class/kfd/kfd", "../../devices/virtual/kfd/kfd");
  host.add_directory("/sys/devices/pci0/0000:04:00.0/net");
  make_plan();
  EXPECT_EQ(granted(),
            (Strings{"/dev/dri/renderD128", "/dev/kfd", "/sys/class/drm/renderD128 <- " + card + "/drm/renderD128",
                     "/sys/class/kfd/kfd <- ../../devices/virtual/kfd/kfd",
                     "/sys/dev/char/226:128 <- " + card + "/drm/renderD128", card, "/sys/devices/virtual/kfd/kfd"}));
}

TEST_F(Gpu, AnImageGetsTheHostsDriver) {
  add_nvidia();
  make_plan(true);
  for (const char* step :
       {"/run/hutch/gpu/lib/libcuda.so.550.1 <- /usr/lib/x86_64-linux-gnu/libcuda.so.550.1",
        "/run/hutch/gpu/lib/libcuda.so.1 <- libcuda.so.550.1", "/run/hutch/gpu/bin/nvidia-smi <- /usr/bin/nvidia-smi"})
    EXPECT_TRUE(sys::contains(granted(), step)) << step;
  EXPECT_EQ(std::ranges::count(plan.process.environment, "/run/hutch/gpu/lib", &plan::Variable::value), 1);
}

TEST_F(Gpu, CdiFilesNameTheDriverButNoSocketOrOtherKindOfDevice) {
  add_nvidia();
  for (const char* node : {"/dev/nvidia-caps/nvidia-cap1", "/dev/net/tun"}) host.add_device(node);
  host.add_file("/opt/driver/libcuda.so.560.2");
  host.add_link("/opt/driver/libcuda.so.1", "libcuda.so.560.2");
  host.add_file("/etc/cdi/net.json",
                R"({"kind": "a.example/net", "containerEdits": {"deviceNodes": [{"path": "/dev/net/tun"}]}})");
  host.add_file("/etc/cdi/broken.yaml", "a: &a [*a]");
  host.add_file("/etc/cdi/nvidia.yaml", R"(kind: nvidia.com/gpu
devices:
- name: "0"
  containerEdits:
    deviceNodes:
    - path: /dev/nvidia-caps/nvidia-cap1
containerEdits:
  mounts:
  - hostPath: /opt/driver/libcuda.so.560.2
  - hostPath: /run/nvidia-persistenced/socket
)");
  make_plan(true);
  EXPECT_EQ(granted(),
            (Strings{"/dev/nvidia-caps/nvidia-cap1", "/dev/nvidia-uvm", "/dev/nvidia0", "/dev/nvidiactl",
                     "/run/hutch/gpu/lib/libcuda.so.1 <- libcuda.so.560.2",
                     "/run/hutch/gpu/lib/libcuda.so.560.2 <- /opt/driver/libcuda.so.560.2", "/sys/module/nvidia"}));
  EXPECT_EQ(plan.warnings.size(), 1);
}

}  // namespace
}  // namespace hutch::planner
