#include "client/state.h"
#include "ipc/engine.h"
#include "plan/names.h"
#include "sys/files.h"

namespace hutch {
namespace {

template <class Answer = ipc::Outcome>
Answer ask_engine(const Host& host, const ipc::EngineMessage& request,
                  const std::function<void(const ipc::EngineMessage&)>& hear = {}) try {
  // From /, so that paths are relative to the project.
  return ipc::Engine(sys::Path(sys::real_path(host.executable).value_or(host.executable)), "/")
      .ask<Answer>(request, hear);
} catch (const sys::Error& error) {
  throw Error(error.fault() == sys::Fault::not_found ? ErrorCode::not_found : ErrorCode::refused, error.what(),
              error.code());
}

std::string checked_name(const std::string& name) try {
  plan::check_name(name);
  return name;
} catch (const sys::Error& error) {
  throw Error(ErrorCode::bad_argument, error.what());
}

Strings as_lines(Strings texts) {
  for (auto& text : texts) text = sys::printable(text);
  return texts;
}

}  // namespace

std::vector<Draft> Host::drafts() const {
  std::vector<Draft> all;
  for (const auto& one : ask_engine<ipc::DraftList>(*this, ipc::ListDrafts{}).rows)
    all.push_back({one.name, one.project, one.created});
  return all;
}

std::vector<Checkpoint> Host::checkpoints(const std::string& name) const {
  std::vector<Checkpoint> all;
  for (const auto& one : ask_engine<ipc::CheckpointList>(*this, ipc::ListCheckpoints{checked_name(name)}).rows)
    all.push_back({one.label, one.time, one.by});
  return all;
}

Diff Host::diff(const std::string& name, const DiffOptions& options) const {
  client::check_no_nul(options.paths);
  Diff diff;
  const auto hear = [&](const ipc::EngineMessage& news) {
    const auto* piece = std::get_if<ipc::PatchText>(&news);
    if (piece != nullptr)
      options.output >= 0 ? sys::write_all(options.output, piece->text) : static_cast<void>(diff.patch += piece->text);
  };
  diff.notes = as_lines(
      ask_engine(
          *this,
          ipc::ShowDiff{
              .name = checked_name(name), .paths = options.paths, .from = options.from, .shows_all = options.all},
          hear)
          .notes);
  return diff;
}

Applied Host::apply(const std::string& name, const ApplyOptions& options) const {
  using enum ipc::Merging;
  client::check_no_nul(options.paths);
  const auto landed = ask_engine<ipc::DraftLanded>(*this, ipc::ApplyDraft{checked_name(name), options.paths,
                                                                          options.markers ? with_markers
                                                                          : options.merge ? clean
                                                                                          : none,
                                                                          !options.lands_protected});
  if (!landed.refusals.empty())
    throw Error(ErrorCode::conflict, "nothing was changed: " + sys::join(as_lines(landed.refusals), "; "));
  return {landed.files, landed.merged, as_lines(landed.with_markers), as_lines(landed.notes), landed.is_incomplete};
}

std::string Host::checkpoint(const std::string& name, const std::string& label) const {
  return ask_engine(*this, ipc::SaveCheckpoint{.name = checked_name(name), .label = label}).text;
}

void Host::fork(const std::string& name, const std::string& new_name, const std::string& from_label) const {
  ask_engine(*this, ipc::ForkDraft{checked_name(name), new_name, from_label});
}

void Host::discard(const std::string& name) const { ask_engine(*this, ipc::Discard{checked_name(name)}); }

}  // namespace hutch
