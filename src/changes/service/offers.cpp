#include "changes/service/offers.h"

#include "changes/repository/workbench.h"
#include "changes/watch/held_draft.h"
#include "plan/state_paths.h"

namespace hutch::changes {

namespace {

// A memory's index names files that earlier runs wrote, so all must land together.
std::string standing_name(const ipc::OfferFiles& request, const sys::Path& state_directory) {
  for (const auto& entry : sys::try_list_directory(plan::held_list(state_directory, request.project))) {
    if (entry.name.ends_with(".settings") && has_draft(state_directory, entry.name)) return entry.name;
  }
  return request.name;
}

}  // namespace

ipc::Outcome offer_files(const ipc::OfferFiles& request, const sys::Path& state_directory) {
  ipc::WatchRun run{.name = standing_name(request, state_directory),
                    .state_directory = state_directory,
                    .coverage = {.project = request.project}};
  for (const auto& file : request.files) {
    if (!sys::contains(run.coverage.other_places, file.place.text())) run.coverage.other_places.push_back(file.place);
  }
  HeldDraft draft(run);
  std::vector<HeldDraft::Edit> edits;
  for (const auto& file : request.files) {
    const std::string name = std::to_string(edits.size());
    Workbench::put(name, file.text);
    ::chmod(Workbench::path_of(name).c_str(), file.mode & 0777);
    edits.push_back({HeldDraft::Edit::Kind::write, file.path, file.host, Workbench::path_of(name)});
    draft.protect(file.path);
  }
  draft.save(edits);
  return {draft.name(), {draft.landing(draft.pending())}};
}

}  // namespace hutch::changes
