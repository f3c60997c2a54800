#include "changes/service/offers.h"

#include "changes/repository/workbench.h"
#include "changes/watch/held_draft.h"

namespace hutch::changes {

ipc::Outcome offer_files(const ipc::OfferFiles& request, const sys::Path& state_directory) {
  ipc::WatchRun run{.name = request.name, .state_directory = state_directory, .coverage = {.project = request.project}};
  for (const auto& file : request.files) {
    if (!sys::contains(run.coverage.other_places, file.place.text())) run.coverage.other_places.push_back(file.place);
  }
  HeldDraft draft(run);
  std::vector<HeldDraft::Edit> edits;
  sys::Paths paths;
  for (const auto& file : request.files) {
    const std::string name = std::to_string(edits.size());
    Workbench::put(name, file.text);
    ::chmod(Workbench::path_of(name).c_str(), file.mode & 0777);
    edits.push_back({HeldDraft::Edit::Kind::write, file.path, file.host, Workbench::path_of(name)});
    draft.protect(paths.emplace_back(file.path));
  }
  // The copy has the earlier runs' changes too, so their offers of it give way.
  for (const auto& waiting : draft.find_waiting()) {
    if (std::ranges::count(paths, waiting.path) > 0) draft.continue_from(waiting);
  }
  draft.save(edits);
  return {draft.name(), {draft.landing(paths)}};
}

}  // namespace hutch::changes
