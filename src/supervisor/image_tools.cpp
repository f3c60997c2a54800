#include "supervisor/image_tools.h"

#include <sys/prctl.h>

#include "images/digests.h"
#include "plan/stored_image.h"
#include "planner/files/layout.h"
#include "planner/make_plan.h"
#include "settings/document.h"
#include "settings/guarded_io.h"
#include "supervisor/launch/probe.h"
#include "sys/error.h"

namespace hutch::supervisor {
namespace {

using planner::ImageSource;

std::string oci_type(std::string_view kind) { return sys::format("application/vnd.oci.image.{}", kind); }

std::string find_image_tool(const std::string& name, const planner::Site& site) {
  const auto found = planner::find_on_path(site.files, site.trusted_search_path(), name);
  if (!found) throw sys::Error("images need skopeo and umoci on PATH; install them");
  return *found;
}

std::string last_words(std::string_view errors) {
  const std::string_view text = sys::trim(errors);
  return sys::join(sys::split(text.substr(text.size() - std::min<size_t>(text.size(), 600)), '\n'), "; ");
}

// Without the tag and the digest.
std::string repository_of(const std::string& reference) {
  const std::string tagged = reference.substr(0, reference.find('@'));
  return tagged.substr(0, tagged.find(':', tagged.rfind('/') + 1));
}

settings::Document parse_image_json(std::string_view text) {
  const auto document = settings::parse_document(text, settings::Format::json);
  if (!document) throw sys::Error("the image's description is not valid JSON of at most 16 MiB");
  return *document;
}

// Checked, since it becomes a path.
std::string checked_digest(const settings::Document& value) {
  std::string digest = settings::as_text(value);
  if (!plan::is_image_digest(digest)) throw sys::Error("the image has a digest that is not SHA-256");
  return digest;
}

sys::Path blobs_in(const sys::Path& layout) { return layout / "blobs/sha256"; }

std::string read_blob(const sys::Path& layout, const std::string& digest) {
  auto bytes = settings::read_exactly(blobs_in(layout) / images::hex_of(digest));
  if (!bytes || images::digest_of(*bytes) != digest)
    throw sys::Error("the image's description is damaged, or is over 16 MiB");
  return *std::move(bytes);
}

ImageDescription describe_image(const sys::Path& layout) {
  using settings::as_list;
  using settings::value_at;
  const auto index = parse_image_json(settings::read_exactly(layout / "index.json").value_or("?"));
  const auto manifests = as_list(value_at(index, {"manifests"}));
  const auto manifest = parse_image_json(
      read_blob(layout, checked_digest(value_at(manifests.empty() ? nullptr : manifests[0], {"digest"}))));
  ImageDescription image{.layout = layout};
  image.digest = checked_digest(value_at(manifest, {"config", "digest"}));
  const auto config = parse_image_json(read_blob(layout, image.digest));
  for (const auto& entry : as_list(value_at(config, {"config", "Env"})))
    image.environment += settings::as_text(entry) + '\0';
  const auto blobs = as_list(value_at(manifest, {"layers"}));
  const auto contents = as_list(value_at(config, {"rootfs", "diff_ids"}));
  if (blobs.empty() || blobs.size() != contents.size()) {
    throw sys::Error(sys::format("the image's manifest has {}, and its configuration {}; it may be no container image",
                                 sys::counted(blobs.size(), "layer"), contents.size()));
  }
  for (size_t i = 0; i < blobs.size(); ++i) {
    ImageDescription::Layer& layer = image.layers.emplace_back();
    layer.blob = checked_digest(value_at(blobs[i], {"digest"}));
    layer.media_type = settings::as_text(value_at(blobs[i], {"mediaType"}));
    if (const auto size = value_at(blobs[i], {"size"}); size.is_int64()) layer.size = size.get_int64();
    layer.content = checked_digest(contents[i]);
  }
  return image;
}

boost::json::object oci_descriptor(const std::string& type, const std::string& digest, uint64_t size) {
  return {{"mediaType", type}, {"digest", digest}, {"size", size}};
}

// Makes an OCI layout of an image that has only these layers. `from` is the folder that has their blobs.
void write_layout(const sys::Path& layout, const std::vector<ImageDescription::Layer>& layers, const sys::Path& from) {
  sys::make_directories(blobs_in(layout));
  const sys::Fd source = sys::open_exact(from, O_PATH | O_DIRECTORY);
  boost::json::array blobs;
  boost::json::array contents;
  for (const auto& layer : layers) {
    const std::string name = images::hex_of(layer.blob);
    const sys::Path link = blobs_in(layout) / name;
    if (::linkat(source.get(), name.c_str(), AT_FDCWD, link.c_str(), 0) == -1 && errno != EEXIST)
      sys::fail("find the layer " + layer.blob);
    blobs.emplace_back(oci_descriptor(layer.media_type, layer.blob, sys::try_lstat(link).value().st_size));
    contents.emplace_back(layer.content);
  }
  const auto put = [&](std::string_view kind, const boost::json::object& document) {
    const std::string text = settings::document_text(document, settings::Format::json);
    const std::string digest = images::digest_of(text);
    sys::replace_file(blobs_in(layout) / images::hex_of(digest), text, false);
    return oci_descriptor(oci_type(kind), digest, text.size());
  };
  const boost::json::object files{{"type", "layers"}, {"diff_ids", contents}};
  const auto config = put("config.v1+json", {{"os", "linux"}, {"rootfs", files}});
  auto manifest = put("manifest.v1+json", {{"schemaVersion", 2}, {"config", config}, {"layers", blobs}});
  manifest["annotations"].emplace_object()["org.opencontainers.image.ref.name"] = "image";
  boost::json::object index{{"schemaVersion", 2}};
  index["manifests"].emplace_array().emplace_back(manifest);
  sys::replace_file(layout / "index.json", settings::document_text(index, settings::Format::json), false);
  sys::replace_file(layout / "oci-layout", R"({"imageLayoutVersion": "1.0.0"})", false);
}

plan::MountStep bench_mount(const char* target, const sys::Path& source, bool read_only) {
  return {.target = sys::Path(target), .source = source, .read_only = read_only};
}

}  // namespace

ImageTools::ImageTools(const ImageSource& source, const planner::Site& site, sys::Path staging,
                       const std::optional<plan::SubordinateIds>& ids)
    : source_(source),
      site_(site),
      staging_(std::move(staging)),
      tars_(staging_ / "tars"),
      skopeo_(find_image_tool("skopeo", site)),
      umoci_(find_image_tool("umoci", site)) {
  using config::Key;
  using config::Setting;
  sys::make_directories(tars_);
  bench_ = planner::make_plan({Setting::flag(Key::project_mode, "none"), Setting::flag(Key::program, skopeo_),
                               Setting::flag(Key::program, umoci_)},
                              site.caller);
  if (site.caller.uid != 0) {
    bench_.process.is_root = true;
    bench_.process.other_ids = ids;
    bench_.process.uid = bench_.process.gid = 0;
  }
  if (source.kind != ImageSource::Kind::reference) return;
  // With a digest, the tag is only a remark, and skopeo refuses it.
  if (const size_t at = source.name.find('@'); at != std::string::npos) {
    origin_ = repository_of(source.name) + source.name.substr(at);
    return;
  }
  const sys::Fd answer = sys::memory_file();
  run_outside({"inspect", "--raw", "--retry-times", "2", "docker://" + source.name}, staging_, answer.get());
  const std::string manifest = sys::read_from_start(answer, settings::max_settings_bytes);
  // Docker's first format has a digest of another kind.
  if (settings::value_at(parse_image_json(manifest), {"schemaVersion"}) != 1)
    origin_ = repository_of(source.name) + "@" + images::digest_of(manifest);
}

sys::Path ImageTools::new_folder() {
  sys::Path folder = staging_ / std::to_string(++folders_);
  sys::make_directories(folder);
  return folder;
}

// So that the user's logins, mirrors and proxies apply. It only copies blobs, and checks their digests.
void ImageTools::run_outside(const Strings& arguments, const sys::Path& directory, int output) const {
  const sys::Fd errors = sys::memory_file();
  Strings command{skopeo_};
  command.insert(command.end(), arguments.begin(), arguments.end());
  const std::string search_path = sys::join(site_.trusted_search_path(), ":");
  sys::Child child = sys::fork_child([&] {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    sys::point_at_null(STDIN_FILENO);
    ::dup2(output, STDOUT_FILENO);
    ::dup2(errors.get(), STDERR_FILENO);
    sys::close_others({});
    ::setenv("PATH", search_path.c_str(), 1);
    if (::chdir(directory.c_str()) == 0) ::execv(skopeo_.c_str(), sys::c_strings(command).data());
    return 1;
  });
  if (child.wait() == 0) return;
  throw sys::Error(
      sys::format("cannot fetch {}: {}", source_.name, last_words(sys::read_from_start(errors, 16 * sys::mebibyte))));
}

// Each in a sandbox of its own, which has ended when this returns.
void ImageTools::run_inside(const planner::Steps& mounts, const Strings& command) const {
  plan::Plan plan = bench_;
  for (const auto& step : mounts) planner::insert_step(plan.view.steps, step);
  const ipc::Captured result = ProbeSandbox(std::move(plan)).run(command, Milliseconds(0));
  if (!result.succeeded())
    throw sys::Error(sys::format("cannot unpack {}: {}", source_.name, last_words(result.errors + result.start_error)));
}

ImageDescription ImageTools::fetch(const std::set<std::string>& spared) {
  const sys::Path folder = new_folder();
  // skopeo takes any file of that name for the blob.
  sys::make_directories(blobs_in(folder / "oci"));
  for (const auto& digest : spared)
    sys::open_file(blobs_in(folder / "oci") / images::hex_of(digest), O_WRONLY | O_CREAT, 0600);
  constexpr const char* as_they_are = "--dest-oci-accept-uncompressed-layers";
  if (source_.kind == ImageSource::Kind::reference) {
    const std::string from = "docker://" + (origin_.empty() ? source_.name : origin_);
    run_outside({"copy", "--remove-signatures", as_they_are, "--retry-times", "2", from, "oci:oci:image"}, folder,
                STDERR_FILENO);
  } else {
    const std::string from =
        source_.kind == ImageSource::Kind::oci_archive ? "oci-archive:/archive" : "docker-archive:/archive";
    run_inside({bench_mount("/image", folder, false), bench_mount("/archive", source_.path, true)},
               {skopeo_, "--insecure-policy", "--tmpdir", "/image", "copy", as_they_are, from, "oci:/image/oci:image"});
  }
  return describe_image(folder / "oci");
}

void ImageTools::decompress(const ImageDescription& image, const std::vector<ImageDescription::Layer>& layers) {
  std::vector<ImageDescription::Layer> packed;
  std::map<std::string, sys::Path> places;
  const sys::Path output = new_folder();
  for (const auto& layer : layers) {
    if (sys::try_lstat(tars_ / images::hex_of(layer.content))) continue;
    const bool is_packed = layer.blob != layer.content;
    if (places.emplace(layer.content, is_packed ? output / "plain" : blobs_in(image.layout)).second && is_packed)
      packed.push_back(layer);
  }
  if (!packed.empty()) {
    const sys::Path input = new_folder();
    write_layout(input, packed, blobs_in(image.layout));
    run_inside({bench_mount("/image", input, true), bench_mount("/output", output, false)},
               {skopeo_, "--insecure-policy", "copy", "--dest-decompress", "oci:/image:image", "dir:/output/plain"});
  }
  // Other images will trust a layer by this digest, so no tool's word is taken for it.
  for (const auto& [content, folder] : places) {
    const std::string name = images::hex_of(content);
    const sys::Path tar = tars_ / name;
    const sys::Fd from = sys::open_exact(folder, O_PATH | O_DIRECTORY);
    ::renameat(from.get(), name.c_str(), AT_FDCWD, tar.c_str());
    const sys::Fd file = sys::try_open_exact(tar, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (!file || !S_ISREG(sys::stat_of(file.get()).st_mode) || images::digest_of_file(file.get()) != content) {
      throw sys::Error(
          sys::format("cannot unpack {}: a layer does not have the content {} that the image claims for "
                      "it; build or push the image again",
                      source_.name, content));
    }
  }
}

void ImageTools::unpack(const Strings& contents, const sys::Paths& below, const sys::Path& files) {
  std::vector<ImageDescription::Layer> layers;
  for (const auto& content : contents) layers.push_back({content, oci_type("layer.v1.tar"), 0, content});
  const sys::Path input = new_folder();
  write_layout(input, layers, tars_);
  // The kernel turns removals into whiteouts, and copies up the folders and hard links that a layer takes for granted.
  plan::MountStep root = bench_mount("/rootfs", files, false);
  if (!below.empty()) {
    root.kind = plan::MountStep::Kind::overlay;
    root.layers = below;
    root.work = new_folder();
    root.unsynced = true;
  }
  Strings command{umoci_, "raw", "unpack", "--image", "/image:image", "/rootfs"};
  if (!bench_.process.other_ids) command.insert(command.begin() + 3, "--rootless");
  run_inside({bench_mount("/image", input, true), root}, command);
}

}  // namespace hutch::supervisor
