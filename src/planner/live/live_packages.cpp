#include "planner/live/live_packages.h"

#include <algorithm>

#include "planner/credentials/trust.h"
#include "planner/files/project.h"
#include "planner/image/image.h"
#include "planner/live/live_stores.h"
#include "planner/network/network.h"
#include "planner/packages/package_tools.h"
#include "planner/packages/registries.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

// Covers each file from which the sandbox's programs take their authorities.
class StoreCovers {
 public:
  StoreCovers(const plan::Plan& live, const Site& site) : live_(live), site_(site), layout_(live.view.steps) {}

  LivePackages plan() {
    for (const char* bundle : system_bundles) {
      if (system_.empty()) system_ = cover(bundle, false);
    }
    for (const char* name : trust_variables) cover(variable_in(live_, name), false);
    for (const auto& store : java_stores(site_)) cover(store, true);
    add(Path(lent_store), system_, false);
    return std::move(result_);
  }

 private:
  // Returns what the file had.
  std::string cover(const std::string& spelled, bool is_for_java) {
    if (!spelled.starts_with('/')) return "";
    for (const Path& path : {Path(spelled), site_.files.resolve(spelled).path}) {
      if (const MountStep* own = generated_in(live_, path)) return add(path, own->content, is_for_java);
    }
    const auto file = live_.image ? std::nullopt : find_system_file(spelled, site_, layout_);
    if (!file || !file->can_be_covered) return "";
    return add(file->path, is_for_java && !is_java_key_store(file->content) ? system_ : file->content, is_for_java);
  }

  std::string add(const Path& path, std::string content, bool is_for_java) {
    if (std::ranges::count(result_.stores, path, &plan::TrustStore::target) > 0) return content;
    attach(result_.view, layout_, store_step(live_, path, content, Origin::hutch("--packages")));
    result_.stores.push_back({.target = path, .is_for_java = is_for_java});
    return content;
  }

  const plan::Plan& live_;
  const Site& site_;
  const Layout layout_;
  std::string system_;
  LivePackages result_;
};

void note_what_stays(const Policy& policy, const plan::Plan& live, Strings& notes) {
  Strings unset;
  for (const char* name : {"NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"}) {
    if (variable_in(live, name).empty()) unset.push_back(sys::format("{}={}", name, lent_store));
  }
  const auto has_tls = [](const Policy::Registries& found) {
    return std::ranges::any_of(found.list, [](const plan::Registry& registry) { return registry.server.tls; });
  };
  if (!unset.empty() && !policy.role && std::ranges::any_of(policy.packages.found, has_tls)) {
    notes.push_back(
        sys::format("a client with authorities of its own, such as Node.js or uv, needs this inside: export {}",
                    sys::join(unset, " ")));
  }
  for (const auto& found : policy.packages.found) {
    if (found.has_settings && (!has_add_on(policy, found.profile) || !found.maven_settings.empty())) {
      notes.push_back(
          sys::format("your settings for {} arrive only in a run that starts with --packages", found.profile));
    }
  }
}

}  // namespace

LivePackages plan_live_packages(const Policy& policy, plan::Plan& live, const Facts& facts, Strings& notes) {
  const Site site = make_site(policy, facts, live.project);
  Notes planned;
  plan::NetworkPlan network = live.network;
  plan_packages(policy, site, network, planned);
  if (network.packages.registries.empty())
    throw sys::Error("cannot grant --packages: " + sys::join(planned.warnings, "; "));
  open_to_names(network);
  std::ranges::stable_partition(network.listeners, [](const auto& listener) { return !listener.on_host(); });
  if (live.containers) {
    throw sys::Error("cannot grant --packages under --containers, whose mounts are locked; start again with it",
                     plan::needs_new_run);
  }
  LivePackages result = StoreCovers(live, site).plan();
  notes.insert(notes.end(), planned.warnings.begin(), planned.warnings.end());
  note_what_stays(policy, live, notes);
  live.network = std::move(network);
  return result;
}

}  // namespace hutch::planner
