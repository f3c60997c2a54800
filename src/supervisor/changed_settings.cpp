#include "supervisor/changed_settings.h"

#include "ipc/engine.h"
#include "plan/names.h"
#include "settings/guarded_io.h"
#include "settings/refresh.h"

namespace hutch::supervisor {
namespace {

class SettingsOffer {
 public:
  SettingsOffer(const plan::Plan& plan, const std::string& run)
      : plan_(plan), request_{run + ".settings", plan.project} {
    if (request_.name.size() > plan::max_name_bytes) request_.name = plan::generate_name(plan.project);
  }

  // False if the change can't be made in the user's file.
  bool add(const settings::ChangedSetting& changed) {
    const plan::ImportedFile* given = imported_as(changed);
    const sys::Path path = given != nullptr && !given->source.empty() ? given->source : original_of(changed.target);
    sys::Path place = path.parent();
    while (!sys::try_lstat(place)) place = place.parent();
    // To land it, the engine would need all of the home. And the user's agent rewrites a busy file all day.
    if (plan_.home.is_within(place) || (changed.import != nullptr && changed.import->is_busy)) return false;
    const auto host = settings::inspect_exactly(path);
    const auto original = host ? settings::read_exactly(path) : "";
    const auto edited = settings::read_exactly(changed.copy);
    if (!original || !edited) return false;
    if (*original == *edited) return true;
    const bool is_as_given =
        given != nullptr && (given->source.empty() ? !host : host && sys::nanoseconds(host->st_ctim) == given->changed);
    // Structured files are compared key by key, so what the user has changed meanwhile stays. Others would lose it.
    if (host && !is_as_given && !(given != nullptr && given->content && is_structured(settings::format_of(path))))
      return false;
    const auto base = given != nullptr ? settings::imported_content(*given).content : "";
    if (!base) return false;
    bytes_ += original->size() + base->size() + edited->size();
    if (bytes_ > settings::max_asked_bytes) return false;
    const auto text =
        readers_.ask(ipc::CarryEdits{settings::format_of(changed.target), *original, *base, *edited}).text;
    const mode_t own_mode = settings::inspect_exactly(changed.copy).value_or(sys::Stat{}).st_mode;
    if (text && text != original)
      request_.files.push_back({path, place, host, *text, host ? host->st_mode : (own_mode & 0755) | 0600});
    return text.has_value();
  }

  void make(Strings& lines) const {
    if (request_.files.empty()) return;
    const ipc::Outcome made = ipc::Engine(sys::Path(sys::own_executable()), "/").ask(request_);
    lines.push_back(sys::format("to have that on the host too, read `hutch diff {}`, then: {}",
                                sys::shell_word(made.text), made.notes.at(0)));
  }

 private:
  static const plan::ImportedFile* imported_as(const settings::ChangedSetting& changed) {
    if (changed.import == nullptr) return nullptr;
    const auto found = std::ranges::find(changed.import->files, changed.target, &plan::ImportedFile::target);
    return found == changed.import->files.end() ? nullptr : &*found;
  }

  [[nodiscard]] sys::Path original_of(sys::Path target) const {
    const auto source =
        std::ranges::find_if(plan_.import_sources, [&](const auto& one) { return target.is_within(one.first); });
    if (source != plan_.import_sources.end()) target = target.moved(source->first, source->second);
    return sys::HostFiles().resolve(target).path;
  }

  const plan::Plan& plan_;
  ipc::OfferFiles request_;
  ipc::Readers readers_ = ipc::Readers::confined();
  size_t bytes_ = 0;
};

std::string way_back(const plan::Plan& plan, const std::string& run) {
  if (plan.project_mode == plan::ProjectMode::draft) return "later runs of this draft will use";
  return "later runs here will use; to go back: " +
         (plan.undo.is_on ? "hutch undo " + sys::shell_word(run)
                          : "hutch gc --state -C " + sys::shell_word(plan.project) + ", which drops all its state");
}

}  // namespace

Strings review_changed_settings(const plan::Plan& plan, const std::string& run,
                                const std::vector<settings::ChangedSetting>& changed, bool may_offer) {
  if (changed.empty()) return {};
  Strings names;
  for (const auto& one : changed) names.push_back(sys::shell_path(one.target, plan.home));
  Strings lines{
      sys::format("the command changed its copy of {:.500}, which {}", sys::listed(names), way_back(plan, run))};
  if (!may_offer) return lines;
  try {
    SettingsOffer offer(plan, run);
    Strings left;
    for (size_t i = 0; i < changed.size(); ++i) {
      if (!offer.add(changed[i])) left.push_back(names[i]);
    }
    offer.make(lines);
    if (lines.size() > 1 && !left.empty()) {
      lines.push_back(
          sys::format("that draft leaves out {:.500}, which you would have to edit yourself", sys::listed(left)));
    }
  } catch (const sys::Error& error) {
    lines.push_back(sys::format("no draft could be made for bringing that change to your own files: {}", error.what()));
  }
  return lines;
}

}  // namespace hutch::supervisor
