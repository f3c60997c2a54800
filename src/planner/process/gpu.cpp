#include "planner/process/gpu.h"

#include <algorithm>
#include <set>

#include "settings/yaml.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::planner {
namespace {

class GpuPlanner {
 public:
  GpuPlanner(const Site& site, const Origin& origin, Notes& notes) : site_(site), origin_(origin), notes_(notes) {}

  Gpus plan() {
    for (const char* pattern : {"/etc/cdi/*", "/var/run/cdi/*"}) {
      for (const auto& file : found(pattern)) read_cdi(file);
    }
    // Not /dev/dri/card* or nvidia-modeset, which drive the user's screen.
    for (const char* pattern :
         {"/dev/nvidia[0-9]*", "/dev/nvidiactl", "/dev/nvidia-uvm*", "/dev/kfd", "/dev/dri/renderD*", "/dev/dxg"}) {
      for (const auto& node : found(pattern)) add_device(node);
    }
    if (devices_.empty())
      throw sys::Error(sys::format("{} finds no GPU in /dev; load its driver, or drop it", origin_.text));
    add_sys();
    if (site_.image != nullptr) add_driver();
    Strings names(devices_.begin(), devices_.end());
    notes_.unenforced.push_back(
        {"gpu",
         sys::format("the command can call the kernel's GPU drivers through {}, with no filter on their ioctls "
                     "and no limit on GPU memory or time",
                     sys::listed(names, 20)),
         "drop --gpu"});
    return std::move(result_);
  }

 private:
  [[nodiscard]] sys::Paths found(const std::string& pattern) const { return sys::expand_glob(site_.files, pattern); }

  // https://github.com/cncf-tags/container-device-interface. Its hooks are programs, and are never run.
  void read_cdi(const Path& file) {
    if (!sys::is_one_of(file.name().substr(file.name().rfind('.') + 1), {"json", "yaml"}) ||
        !site_.is_untouched(site_.files.resolve(file)))
      return;
    const auto spec = settings::parse_yaml(site_.files.read(file, sys::mebibyte).value_or("["));
    if (!spec) {
      notes_.warnings.push_back(
          sys::format("{} is not a readable CDI file, so it is not followed; generate it again", file));
    }
    if (!spec || !settings::as_text(settings::value_at(*spec, {"kind"})).ends_with("/gpu")) return;
    auto holders = settings::as_list(settings::value_at(*spec, {"devices"}));
    holders.push_back(*spec);
    for (const auto& holder : holders) {
      for (const auto& node : settings::as_list(settings::value_at(holder, {"containerEdits", "deviceNodes"}))) {
        const std::string on_host = settings::as_text(settings::value_at(node, {"hostPath"}));
        const Path path("/" + (on_host.empty() ? settings::as_text(settings::value_at(node, {"path"})) : on_host));
        if (!path.name().starts_with("card") && path.name() != "nvidia-modeset") add_device(path);
      }
      for (const auto& mount : settings::as_list(settings::value_at(holder, {"containerEdits", "mounts"})))
        listed_files_.emplace_back("/" + settings::as_text(settings::value_at(mount, {"hostPath"})));
    }
  }

  void add_device(const Path& spelled) {
    const Resolved node = site_.files.resolve(spelled);
    if (!S_ISCHR(node.mode) || !node.path.is_within(Path("/dev")) || !devices_.insert(node.path).second) return;
    result_.steps.emplace_back(host_step(node.path, true, Purpose::device, origin_)).devices = true;
    if (site_.files.check_access(node.path, R_OK | W_OK) != 0) {
      notes_.warnings.push_back(
          sys::format("you can't open {}; join its group, which is usually render or video", node.path));
    }
  }

  void show(const Path& spelled) {
    const Resolved place = site_.files.resolve(spelled);
    if (!place.exists() || !place.path.is_within(Path("/sys"))) return;
    add_links(result_.steps, place.links, origin_);
    const auto holds_it = [&](const MountStep& step) {
      return step.purpose == Purpose::hardware && place.path.is_within(step.target);
    };
    if (std::ranges::none_of(result_.steps, holds_it))
      result_.steps.push_back(host_step(place.path, true, Purpose::hardware, origin_));
  }

  void add_sys() {
    for (const auto& node : devices_) {
      if (!node.name().starts_with("renderD")) continue;
      const Path entry = Path("/sys/class/drm") / node.name();
      const Path device = site_.files.resolve(entry / "device").path;
      show(device);
      show(entry);
      // libdrm finds a node's device by its number.
      show(Path("/sys/dev/char") / std::string(sys::trim(site_.files.read(entry / "dev", 64).value_or("none"))));
      show(Path("/sys/bus/pci/devices") / device.name());
    }
    for (const auto& device : found("/sys/bus/pci/drivers/nvidia/*:*"))
      show(Path("/sys/bus/pci/devices") / device.name());
    for (const char* pattern : {"/sys/module/nvidia*", "/sys/module/amdgpu", "/sys/class/kfd/kfd"}) {
      for (const auto& path : found(pattern)) show(path);
    }
  }

  // Under the name that it is known by, and those of the links beside it, which is how a loader looks for it.
  void add_driver_file(const Path& spelled) {
    const Resolved file = site_.files.resolve(spelled);
    const bool is_library = spelled.name().find(".so") != std::string::npos;
    if (!file.is_file() || !site_.is_untouched(file) || (!is_library && !site_.files.is_executable(file))) return;
    Path& folder = is_library ? result_.libraries : result_.programs;
    folder = Path(is_library ? "/run/hutch/gpu/lib" : "/run/hutch/gpu/bin");
    result_.steps.push_back({.target = folder / file.path.name(),
                             .source = file.path,
                             .read_only = true,
                             .purpose = Purpose::helper,
                             .origin = origin_});
    const std::string stem = spelled.name().substr(0, spelled.name().find(".so"));
    for (const auto& other :
         is_library ? found(sys::escape_glob(spelled.parent() / stem) + ".so*") : sys::Paths{spelled}) {
      if (other.name() != file.path.name() && site_.files.resolve(other).path == file.path)
        add_links(result_.steps, {{folder / other.name(), file.path.name()}}, origin_);
    }
  }

  void add_driver() {
    if (listed_files_.empty()) {
      for (const std::string folder : {"/usr/lib/*-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/lib/wsl/lib"}) {
        for (const char* name :
             {"/libcuda.so*", "/libcudadebugger.so*", "/libnvidia-*.so*", "/libnvcuvid.so*", "/libdxcore.so*"})
          std::ranges::move(found(folder + name), std::back_inserter(listed_files_));
      }
      listed_files_.emplace_back("/usr/bin/nvidia-smi");
    }
    for (const auto& file : listed_files_) add_driver_file(file);
    if (devices_.contains(Path("/dev/nvidiactl")) && result_.libraries.empty()) {
      notes_.warnings.emplace_back(
          "NVIDIA's libraries were not found for the image; run sudo nvidia-ctk cdi generate --output "
          "/etc/cdi/nvidia.yaml");
    }
  }

  const Site& site_;
  const Origin& origin_;
  Notes& notes_;
  std::set<Path> devices_;
  sys::Paths listed_files_;
  Gpus result_;
};

}  // namespace

Gpus plan_gpus(const Policy& policy, const Site& site, Notes& notes) {
  if (!policy.process.gpu) return {};
  policy.check_permitted(config::Feature::devices, *policy.process.gpu);
  Gpus gpus = GpuPlanner(site, *policy.process.gpu, notes).plan();
  // The engine has a sysfs of its own.
  if (policy.process.containers)
    std::erase_if(gpus.steps, [](const MountStep& step) { return step.target.is_within(Path("/sys")); });
  return gpus;
}

std::vector<plan::Variable> with_gpu_paths(std::vector<plan::Variable> environment, const Gpus& gpus) {
  for (const auto& [name, folder] : {std::pair{"LD_LIBRARY_PATH", gpus.libraries}, {"PATH", gpus.programs}}) {
    if (folder.empty()) continue;
    const auto known = std::ranges::find(environment, name, &plan::Variable::name);
    if (known == environment.end()) {
      environment.push_back({name, folder, false, Origin::hutch("--gpu")});
    } else {
      known->value = folder.text() + ":" + known->value;
    }
  }
  return environment;
}

}  // namespace hutch::planner
