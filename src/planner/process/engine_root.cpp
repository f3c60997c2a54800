#include "planner/process/engine_root.h"

#include <algorithm>

#include "plan/stack_paths.h"

namespace hutch::planner {
namespace {

using plan::engine_programs;

constexpr std::string_view engine_certificates = "/run/hutch/engine/certificates.pem";

class EngineRootPlanner {
 public:
  EngineRootPlanner(const Site& site, const Layout& layout, const Origin& origin)
      : site_(site), layout_(layout), origin_(origin) {}

  // One in a granted install stays there, since it finds its libraries by its own path.
  std::optional<Path> add_program(const Strings& folders, const std::string& name) {
    const auto found = find_on_path(site_.files, folders, name);
    if (!found) return std::nullopt;
    const Resolved file = site_.files.resolve(*found);
    if (site_.planted_link(file) != nullptr) return std::nullopt;
    Path inside = Path(engine_programs) / name;
    if (layout_.shows_host(file.path)) {
      add_links(steps, {{inside, file.path}}, origin_);
      return file.path;
    }
    add_at(inside, file.path);
    return inside;
  }

  // The loader has to be at its own path, and the folder that has it has the system's libraries.
  void add_libraries() {
    for (const char* name : {"/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1", "/lib/ld-musl-x86_64.so.1",
                             "/lib/ld-musl-aarch64.so.1"}) {
      const Resolved loader = site_.files.resolve(name);
      if (!loader.is_file()) continue;
      const Path folder = loader.path.parent();
      const Path short_name = folder.is_within(Path("/usr")) ? folder.moved(Path("/usr"), Path("/")) : folder;
      add_to_root(short_name);
      add_to_root("/usr" + short_name.text());
      add_to_root(name);
    }
  }

  void add_to_root(const std::string& spelled) {
    const Resolved file = site_.files.resolve(spelled);
    if (!file.exists() || site_.planted_link(file) != nullptr) return;
    const auto is_there = [&](const Path& path) {
      return std::ranges::any_of(in_root_, [&](const Path& known) { return path.is_within(known); });
    };
    for (const auto& link : file.links) {
      if (!is_there(link.path)) add_links(steps, {{inside_root(link.path), link.target}}, origin_);
    }
    if (!is_there(file.path)) add_at(inside_root(in_root_.emplace_back(file.path)), file.path);
  }

  // podman 4 looks nowhere else.
  void add_container_init() {
    add_links(steps, {{inside_root(Path("/usr/libexec/podman/catatonit")), Path(engine_programs) / "catatonit"}},
              origin_);
  }

  // Many images have none.
  bool add_certificates() {
    return std::ranges::any_of(std::array{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                                          "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"},
                               [&](const char* name) {
                                 const Resolved bundle = site_.files.resolve(name);
                                 const bool is_fit = bundle.is_file() && site_.planted_link(bundle) == nullptr;
                                 if (is_fit) add_at(Path(engine_certificates), bundle.path);
                                 return is_fit;
                               });
  }

  Steps steps;

 private:
  static Path inside_root(const Path& path) { return path.moved(Path("/"), Path(plan::engine_root)); }

  void add_at(const Path& inside, const Path& source) {
    steps.push_back(
        {.target = inside, .source = source, .read_only = true, .purpose = Purpose::helper, .origin = origin_});
  }

  const Site& site_;
  const Layout& layout_;
  const Origin& origin_;
  sys::Paths in_root_;
};

}  // namespace

EngineRoot plan_engine_root(const Path& podman, const Site& site, const Layout& layout, const Origin& origin) {
  const EnginePlaces host(podman);
  EngineRootPlanner planner(site, layout, origin);
  EngineRoot root{.podman = planner.add_program({podman.parent()}, podman.name()).value_or(podman), .places = host};
  planner.add_program(host.crun, "crun");
  planner.add_program(host.conmon, "conmon");
  for (const char* name : {"netavark", "aardvark-dns", "rootlessport", "catatonit"})
    planner.add_program(host.network_helpers, name);
  for (const char* name : {"sh", "iptables", "ip6tables", "nft"}) planner.add_program(host.search_path, name);
  planner.add_libraries();
  planner.add_container_init();
  for (const char* name :
       {"/etc/ld.so.cache", "/etc/containers/policy.json", "/etc/containers/registries.conf",
        "/etc/containers/registries.conf.d", "/etc/containers/registries.d", "/usr/share/containers"})
    planner.add_to_root(name);
  if (planner.add_certificates()) root.environment.push_back(sys::format("SSL_CERT_FILE={}", engine_certificates));
  root.places.crun = root.places.conmon = root.places.network_helpers =
      root.places.search_path = {std::string(engine_programs)};
  root.steps = std::move(planner.steps);
  return root;
}

}  // namespace hutch::planner
