#include "runner/agents/image_folder.h"

#include "ipc/engine.h"
#include "plan/own_layers.h"
#include "runner/agents/own_files.h"
#include "runner/api/fields.h"

namespace hutch::runner {
namespace {

// Empty if it is a path of the image.
std::string why_not_in_image(const ipc::Attached& facts, const std::string& path) {
  if (!path.starts_with('/') || path.size() > PATH_MAX || path.find('\0') != std::string::npos)
    return "a folder of the image needs an absolute path of at most 4096 bytes, without NUL";
  if (facts.image_layers.empty())
    return sys::format("there is no image to compare {} with; give the policy an image, and root", path);
  for (const auto& mount : facts.mount_points) {
    if (sys::Path(path).is_within(mount)) {
      return sys::format("{} is mounted over the image, which so has no version of {}; name another folder", mount,
                         path);
    }
  }
  return "";
}

// What a built template's steps did is not the agent's work.
sys::Paths layers_to_compare_with(const Service& service, const Agent& agent, Strings& notes) {
  const AgentSpec spec = agent.record().spec;
  const std::string name = Fields(spec.e2b).text(template_layer_key);
  if (name.empty()) return agent.facts().image_layers;
  sys::Paths templates = plan::layers_below(own_files_of(service, spec.sandbox));
  templates.erase(templates.begin(), std::ranges::find(templates, name, &sys::Path::name));
  if (templates.empty())
    notes.emplace_back("many snapshots have merged with the template, so this has the changes of its steps too");
  sys::Paths layers = agent.facts().root_layers;
  std::erase_if(layers, [&](const sys::Path& layer) {
    return std::ranges::count(agent.facts().image_layers, layer) == 0 &&
           std::ranges::none_of(templates, [&](const sys::Path& one) { return layer.is_within(one); });
  });
  return layers;
}

}  // namespace

bool is_in_image(const Agent& agent, const std::string& path) { return why_not_in_image(agent.facts(), path).empty(); }

void check_in_image(const Agent& agent, const std::string& path) {
  if (const std::string why = why_not_in_image(agent.facts(), path); !why.empty())
    throw ApiError(400, "bad_request", why);
}

Strings write_folder_patch(const Service& service, const Agent& agent, const std::string& folder, bool takes_any_size,
                           int output) {
  check_in_image(agent, folder);
  const ipc::Attached& facts = agent.facts();
  Strings notes;
  const ipc::DiffFolder request{sys::Path(folder), layers_to_compare_with(service, agent, notes), facts.root_layers,
                                takes_any_size};
  const auto hear = [&](const ipc::EngineMessage& news) {
    sys::write_all(output, std::get<ipc::PatchText>(news).text);
  };
  try {
    std::ranges::copy(ipc::Engine(sys::Path(service.host.executable), "/").ask(request, hear).notes,
                      std::back_inserter(notes));
  } catch (const sys::Error& error) {
    if (error.fault() == sys::Fault::not_found) throw ApiError(404, "not_found", error.what());
    if (error.code() == 0) throw ApiError(422, "sandbox_refused", error.what());
    throw;
  }
  Strings mounts;
  for (const auto& mount : facts.mount_points) {
    if (mount.is_within(request.folder)) mounts.push_back(mount);
  }
  if (!mounts.empty()) notes.push_back("mounted over the image, and so left out: " + sys::listed(mounts, 20));
  for (auto& note : notes) note = sys::printable(note);
  return notes;
}

}  // namespace hutch::runner
