#include "supervisor/image_import.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include "plan/state_paths.h"
#include "planner/files/layout.h"
#include "planner/files/project.h"
#include "planner/make_plan.h"
#include "planner/process/containers.h"
#include "settings/document.h"
#include "settings/guarded_io.h"
#include "supervisor/launch/probe.h"
#include "sys/error.h"

namespace hutch::supervisor {
namespace {

using planner::ImageSource;

std::string find_image_tool(const std::string& name, const planner::Site& site) {
  const auto found = planner::find_on_path(site.files, site.trusted_search_path(), name);
  if (!found) throw sys::Error("images need skopeo and umoci on PATH; install them");
  return *found;
}

std::string last_words(std::string_view errors) {
  const std::string_view text = sys::trim(errors);
  return sys::join(sys::split(text.substr(text.size() - std::min<size_t>(text.size(), 600)), '\n'), "; ");
}

// Outside, so that the user's logins, mirrors and proxies apply. It only copies blobs, and checks their digests.
void download(const std::string& reference, const std::string& skopeo, const sys::Path& staging,
              const planner::Site& site) {
  const sys::Fd errors(sys::must("create a memory file", ::memfd_create, "errors", MFD_CLOEXEC));
  const Strings command{skopeo,         "copy", "--remove-signatures", "--retry-times", "2", "docker://" + reference,
                        "oci:oci:image"};
  const std::string search_path = sys::join(site.trusted_search_path(), ":");
  sys::Child child = sys::fork_child([&] {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    sys::point_at_null(STDIN_FILENO);
    ::dup2(STDERR_FILENO, STDOUT_FILENO);  // Its progress.
    ::dup2(errors.get(), STDERR_FILENO);
    sys::close_others({});
    ::setenv("PATH", search_path.c_str(), 1);
    if (::chdir(staging.c_str()) == 0) ::execv(skopeo.c_str(), sys::c_strings(command).data());
    return 1;
  });
  if (child.wait() == 0) return;
  ::lseek(errors.get(), 0, SEEK_SET);
  throw sys::Error(sys::format("cannot fetch {}: {}", reference,
                               last_words(sys::read_all(errors.get(), 16 * sys::mebibyte, "skopeo's errors"))));
}

// A sandbox that has the two tools, the staging folder as /image, and nothing of the user's but the archive.
class ImageBench {
 public:
  ImageBench(const ImageSource& source, const planner::Site& site, const sys::Path& staging,
             const std::optional<plan::SubordinateIds>& ids)
      : name_(source.name) {
    using config::Key;
    using config::Setting;
    plan_ = planner::make_plan(
        {Setting::flag(Key::project_mode, "none"), Setting::flag(Key::program, find_image_tool("skopeo", site)),
         Setting::flag(Key::program, find_image_tool("umoci", site))},
        site.caller);
    planner::insert_step(plan_.view.steps, {.target = sys::Path("/image"), .source = staging});
    if (!source.path.empty()) {
      planner::insert_step(plan_.view.steps,
                           {.target = sys::Path("/archive"), .source = source.path, .read_only = true});
    }
    if (site.caller.uid == 0) return;
    plan_.process.is_root = true;
    plan_.process.other_ids = ids;
    plan_.process.uid = plan_.process.gid = 0;
  }

  // Each in a sandbox of its own, which has ended when this returns.
  void run(const Strings& command) const {
    const ipc::Captured result = ProbeSandbox(plan_).run(command, Milliseconds(0));
    if (!result.succeeded())
      throw sys::Error(sys::format("cannot unpack {}: {}", name_, last_words(result.errors + result.start_error)));
  }

 private:
  std::string name_;
  plan::Plan plan_;
};

settings::Document read_image_json(const sys::Path& file) {
  const auto document = settings::parse_document(settings::read_exactly(file).value_or("?"), settings::Format::json);
  if (!document) throw sys::Error("the image's description is not valid JSON of at most 16 MiB");
  return *document;
}

// "sha256:HEX", checked, since it becomes a path.
std::string digest_in(const settings::Document& descriptor) {
  std::string digest = settings::as_text(settings::value_at(descriptor, {"digest"}));
  if (!digest.starts_with("sha256:") || digest.size() != 71 ||
      digest.find_first_not_of("0123456789abcdef", 7) != std::string::npos)
    throw sys::Error("the image has a digest that is not SHA-256");
  return digest;
}

}  // namespace

std::optional<plan::SubordinateIds> usable_subordinate_ids(const config::Caller& caller) try {
  return caller.uid == 0 ? std::nullopt : std::optional(planner::find_subordinate_ids(sys::HostFiles(), caller));
} catch (const sys::Error&) {
  return std::nullopt;
}

std::string import_image(const ImageSource& source, const planner::Site& site) {
  const std::string skopeo = find_image_tool("skopeo", site);
  const std::string umoci = find_image_tool("umoci", site);
  const sys::Path store = plan::images_directory(site.state_directory);
  const auto ids = usable_subordinate_ids(site.caller);
  const images::Staging staging(store, ids);
  const ImageBench bench(source, site, staging.path, ids);
  sys::tell(sys::format("fetching the image {}", source.name));
  if (source.kind == ImageSource::Kind::reference) {
    download(source.name, skopeo, staging.path, site);
  } else {
    const std::string from =
        source.kind == ImageSource::Kind::oci_archive ? "oci-archive:/archive" : "docker-archive:/archive";
    bench.run({skopeo, "--insecure-policy", "--tmpdir", "/image", "copy", from, "oci:/image/oci:image"});
  }

  const auto blob = [&](const std::string& digest) {
    return read_image_json(staging.path / "oci/blobs/sha256" / digest.substr(7));
  };
  const auto manifests =
      settings::as_list(settings::value_at(read_image_json(staging.path / "oci/index.json"), {"manifests"}));
  std::string digest =
      digest_in(settings::value_at(blob(digest_in(manifests.empty() ? nullptr : manifests[0])), {"config"}));
  if (!sys::try_lstat(store / digest)) {
    std::string environment;
    for (const auto& entry : settings::as_list(settings::value_at(blob(digest), {"config", "Env"})))
      environment += settings::as_text(entry) + '\0';
    sys::tell("unpacking it");
    Strings unpack{umoci, "raw", "unpack", "--image", "/image/oci:image", "/image/rootfs"};
    if (!ids) unpack.insert(unpack.begin() + 3, "--rootless");
    bench.run(unpack);

    // In a folder that no sandbox has seen.
    const images::Staging finished(store, ids);
    const sys::Path made = finished.path / "image";
    sys::make_directories(made);
    sys::replace_file(made / "environment", environment, false);
    const sys::Fd files = sys::open_exact(staging.path / "rootfs", O_RDONLY | O_DIRECTORY);
    ::fchmod(files.get(), 0755);
    sys::must("store the image", ::rename, (staging.path / "rootfs").c_str(), (made / "rootfs").c_str());
    sys::must("store the image", ::syncfs, files.get());
    if (::rename(made.c_str(), (store / digest).c_str()) == -1 && errno != ENOTEMPTY) sys::fail("store the image");
  }
  const sys::Path record = source.record(site);
  sys::make_directories(record.parent());
  const sys::Fd turn = sys::lock_directory(store);
  sys::replace_file(record, sys::format("{}\n{}\n", digest, source.version));
  return digest;
}

void provide_image(const config::Policy& policy, const config::Caller& caller) {
  if (!policy.image) return;
  const sys::HostFiles files;
  const auto facts = planner::Facts::of_host(files, caller);
  const planner::Site site = planner::make_site(policy, facts, planner::find_project(policy, facts).top.path);
  const ImageSource source = planner::find_image_source(*policy.image, site);
  if (source.kind != ImageSource::Kind::directory && !source.stored_digest(site)) import_image(source, site);
}

}  // namespace hutch::supervisor
