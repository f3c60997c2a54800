#include "planner/image/source.h"

#include "plan/state_paths.h"
#include "plan/stored_image.h"
#include "settings/document.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

[[noreturn]] void refuse_image(const config::Asked<std::string>& asked, std::string_view why) {
  throw sys::Error(sys::format("cannot use the image {} (from {}): {}", asked.value, asked.origin.text, why));
}

bool is_devcontainer(const std::string& text) { return sys::lowercase(text).ends_with(".json"); }

Path image_path(const std::string& text, const Origin& origin, const Site& site) {
  const auto spelled = site.locate(PathSpec::parse({.key = config::Key::image, .value = text, .origin = origin}, text));
  if (!spelled) throw sys::Error(sys::format("cannot use the image {}: the variable is not set", text));
  return site.trust(*spelled, origin).path;
}

// A command may have written this file, so it can name no path, and no variable of the caller's.
ImageSource read_devcontainer(const config::Asked<std::string>& asked, const Site& site) {
  const auto text = site.files.read(image_path(asked.value, asked.origin, site), sys::mebibyte);
  const auto document =
      text ? settings::parse_document(sys::without_byte_order_mark(*text), settings::Format::json) : std::nullopt;
  if (!document || !document->is_object())
    refuse_image(asked, "it is not a readable file of JSON in UTF-8, of at most 1 MiB");
  ImageSource source{.name = settings::as_text(settings::value_at(*document, {"image"})), .origin = asked.origin};
  if (!plan::is_image_reference(source.name)) {
    refuse_image(asked,
                 R"(it has no "image" with a reference; for a Dockerfile, use `hutch images build NAME --file FILE`)");
  }
  for (const auto& member : document->get_object()) {
    const std::string key(member.key());
    if (!sys::is_one_of(key, {"image", "name", "$schema", "containerEnv", "remoteEnv", "customizations"}))
      source.ignored.push_back(key);
  }
  for (const char* key : {"containerEnv", "remoteEnv"}) {
    const settings::Document table = settings::value_at(*document, {key});
    for (const auto& member : table.is_object() ? table.get_object() : boost::json::object()) {
      if (member.value().is_string())
        source.variables.push_back({std::string(member.key()), settings::as_text(member.value()), false, asked.origin});
    }
  }
  return source;
}

}  // namespace

ImageSource find_image_source(const config::Asked<std::string>& asked, const Site& site) {
  using enum ImageSource::Kind;
  const std::string& text = asked.value;
  if (is_devcontainer(text)) return read_devcontainer(asked, site);
  for (const auto& [prefix, kind] :
       {std::pair<std::string, ImageSource::Kind>{"oci-archive:", oci_archive}, {"docker-archive:", docker_archive}}) {
    if (!text.starts_with(prefix)) continue;
    const Path path = image_path(text.substr(prefix.size()), asked.origin, site);
    const sys::Node& node = site.files.inspect(path);
    if (!S_ISREG(node.mode)) refuse_image(asked, "there is no such file");
    return {.kind = kind,
            .name = prefix + path.text(),
            .path = path,
            .version = plan::archive_version(node),
            .origin = asked.origin};
  }
  // By its spelling alone: a command could make a folder with any reference's name.
  if (std::string_view("/.~$").find(text[0]) == std::string_view::npos) {
    const std::string name = text.starts_with("docker://") ? text.substr(9) : text;
    if (!plan::is_image_reference(name)) {
      refuse_image(asked,
                   "expected a reference, ./DIRECTORY, oci-archive:FILE, docker-archive:FILE or a devcontainer.json");
    }
    return {.name = name, .origin = asked.origin};
  }
  const Path path = image_path(text, asked.origin, site);
  if (!S_ISDIR(site.files.inspect(path).mode)) {
    refuse_image(
        asked,
        "it is no directory; for a saved image, write oci-archive:FILE or docker-archive:FILE, and for a tar of "
        "a root file system, unpack it and name the folder");
  }
  for (const auto& own :
       {site.home, site.project, site.state_directory, site.files.resolve(site.caller.runtime_directory).path}) {
    if (own.is_within(path))
      refuse_image(asked, sys::format("it holds {}; name a directory that has only the image", own));
  }
  if (path.is_within(site.state_directory)) refuse_image(asked, "it is in hutch's own state; use the image's name");
  return {.kind = directory, .name = path, .path = path, .origin = asked.origin};
}

ImageSource find_image_of_run(const Policy& policy, const Site& site) {
  const auto pin = pins_its_image(policy) ? plan::read_image_pin(site.kept, site.files) : std::nullopt;
  if (!pin) return find_image_source(*policy.image, site);
  ImageSource source{.name = policy.image->value, .origin = policy.image->origin};
  try {
    if (ImageSource named = find_image_source(*policy.image, site); named.kind != ImageSource::Kind::directory)
      source = std::move(named);
  } catch (const sys::Error&) {
    // An archive may be gone, but a devcontainer.json still gives the variables.
    if (is_devcontainer(source.name)) throw;
  }
  source.pin = pin;
  return source;
}

std::optional<std::string> ImageSource::recorded_digest(const Site& site) const {
  const Path record = plan::image_name_record(site.state_directory, name);
  Strings lines = sys::split(site.files.read(record, 4096).value_or(""), '\n');
  lines.resize(2);
  return !lines[0].empty() && lines[1] == version ? std::optional(lines[0]) : std::nullopt;
}

std::optional<std::string> ImageSource::stored_digest(const Site& site) const {
  auto digest = pin ? pin->digest : recorded_digest(site);
  if (digest && site.files.inspect(plan::images_directory(site.state_directory) / *digest).error != 0) digest.reset();
  return digest;
}

}  // namespace hutch::planner
