#include "planner/files/imports.h"

#include <algorithm>

#include "plan/state_paths.h"
#include "planner/files/generated.h"
#include "planner/files/grants.h"
#include "planner/files/referrals.h"
#include "planner/files/selection.h"
#include "settings/guarded_io.h"
#include "settings/hooks.h"
#include "settings/lines.h"
#include "settings/secret_files.h"
#include "settings/secrets.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::planner {
namespace {

constexpr size_t max_files = 20'000;
constexpr uint64_t max_bytes = 512 * sys::mebibyte;
constexpr std::string_view too_large = "it is over 16 MiB";

// The host's links count only up to a state directory: in there the copy takes the link's place.
Resolved place_inside(const std::string& spelled, const Site& site, const Layout& layout) {
  Resolved place{.path = Path("/")};
  const Strings parts = sys::split(spelled, '/');
  for (const auto& part : parts) {
    const bool is_copy = layout.store_of(place.path) || (&part == &parts.back() && !layout.shows_host(place.path));
    Resolved next = site.files.resolve(sys::join_path(place.path, part));
    const bool leads_to_state = !layout.store_of(place.path) && layout.cover(next.path).purpose == Purpose::state &&
                                layout.cover(next.path).target == next.path;
    if (is_copy && !leads_to_state) next = {.path = place.path / part};
    place.links.insert(place.links.end(), next.links.begin(), next.links.end());
    place.path = next.path;
  }
  return place;
}

template <class Value>
const Value* entry_for(const config::ByPath<Value>& table, const std::string& spelled, const Site& site) {
  const auto found =
      std::ranges::find_if(table, [&](const auto& entry) { return site.locate(entry.first) == spelled; });
  return found == table.end() ? nullptr : &found->second;
}

// An agent makes these anew wherever it runs, so the host's would only replace its own at each launch.
bool is_bookkeeping(const Path& path, const Path& import) {
  const std::string name = path.name();
  if (import.name() == "skills") return name == ".system" && path.parent() == import;
  return import.name() == "plugins" && (sys::is_one_of(name, {".in_use", ".orphaned_at", ".last_inuse_sweep"}) ||
                                        (path.parent() == import && name.ends_with("-cache.json")));
}

// Claude rewrites its records of plugins on both sides. What the plan has read is merged key by key.
void read_plugin_records(plan::Import& import, const Site& site) {
  for (auto& file : import.files) {
    const Path folder = file.target.parent();
    const bool is_record = (folder == import.target || folder == import.target / "store") && file.withheld.empty() &&
                           settings::format_of(file.target) == settings::Format::json;
    auto text = is_record ? site.files.read(file.source, sys::mebibyte) : std::nullopt;
    if (!text) continue;
    settings::Filtered filtered = without_secrets(std::move(*text), settings::Format::json);
    file.content = std::move(filtered.content);
    file.withheld = std::move(filtered.withheld);
  }
}

// Lists the files below an imported directory. Links are followed, since people keep settings in a dotfiles repository.
class TreeImport {
 public:
  TreeImport(const Site& site, const Layout& layout, const PathSelection& hidden, plan::Import& import)
      : site_(site), layout_(layout), hidden_(hidden), import_(import) {}

  void add(const Resolved& source, const Path& target) {
    if (const std::string fault = fault_of(source, target); !fault.empty()) {
      import_.files.push_back({.target = target, .source = source.path, .withheld = {"all of it, since " + fault}});
    } else if (source.is_directory()) {
      add_directory(source.path, target);
    } else if (source.is_file()) {
      const sys::Node& node = site_.files.inspect(source.path);
      import_.files.push_back(
          {.target = target, .source = source.path, .mode = node.mode, .size = node.size, .changed = node.changed});
      bytes_ += node.size;
    }
    if (import_.files.size() > max_files || bytes_ > max_bytes) {
      throw sys::Error(sys::format(
          "cannot import {0} (from {1}): it is over the limit of {2} files or {3} MiB; grant it with --ro {0}",
          site_.caller.pasted(import_.target), import_.origin.text, max_files, max_bytes / sys::mebibyte));
    }
  }

 private:
  [[nodiscard]] std::string fault_of(const Resolved& source, const Path& target) const {
    if (site_.planted_link(source) != nullptr) return "it is a link that a sandboxed command could have made";
    const Strings way = source.links.empty() ? Strings{} : sys::split(source.path, '/');
    if (settings::is_credential_store(target.name()) || std::ranges::any_of(way, settings::is_credential_store))
      return "it holds credentials";
    if (site_.home.is_within(source.path) || site_.state_directory.is_within(source.path) ||
        source.path.is_within(site_.state_directory) || source.path.is_within(Path("/proc"))) {
      return "it leads to more than settings";
    }
    if (source.is_file() && site_.files.inspect(source.path).size > settings::max_settings_bytes)
      return std::string(too_large);
    return source.is_directory() && site_.files.check_access(source.path, R_OK | X_OK) != 0 ? "it can't be read" : "";
  }

  void add_directory(const Path& source, const Path& target) {
    if (std::ranges::any_of(open_, [&](const Path& above) { return above.is_within(source); }))
      return;  // A loop of links.
    open_.push_back(source);
    for (const auto& entry : site_.files.list(source)) {
      // A clone's config may hold a token, and its history anything.
      if (entry.name == ".git" || !sys::is_plain_text(entry.name) ||
          is_bookkeeping(target / entry.name, import_.target))
        continue;
      const Path path = source / entry.name;
      const sys::Node& node = site_.files.inspect(path);
      const Resolved below = S_ISLNK(node.mode) ? site_.files.resolve(path)
                                                : Resolved{.path = path, .mode = node.mode, .error = node.error};
      const bool is_granted_apart = layout_.cover(target / entry.name).target == target / entry.name;
      if (below.exists() && !is_granted_apart && !hidden_.covers(below.path) && !hidden_.covers(target / entry.name))
        add(below, target / entry.name);
    }
    open_.pop_back();
  }

  const Site& site_;
  const Layout& layout_;
  const PathSelection& hidden_;
  plan::Import& import_;
  sys::Paths open_;
  uint64_t bytes_ = 0;
};

class ImportPlanner {
 public:
  ImportPlanner(const Policy& policy, const Site& site, const Layout& layout,
                const std::vector<plan::Variable>& environment, const std::vector<SettingEdit>& edits, Notes& notes)
      : policy_(policy),
        site_(site),
        layout_(layout),
        environment_(environment),
        edits_(edits),
        notes_(notes),
        hidden_(policy.files.hide, policy.files.unhide, site, site.files, repeated_),
        protected_(policy.files.protect, policy.files.unprotect, site, site.files, repeated_) {}

  // `source` has ENOENT unless it `is_asked_for`.
  void add(const std::string& spelled, Resolved source, const Origin& origin, bool is_asked_for) {
    const Resolved place = place_inside(spelled, site_, layout_);
    const Path& target = place.path;
    const auto* patterns = entry_for(policy_.files.defaults, spelled, site_);
    Strings defaults;
    bool carries_variables = false;
    for (const auto& pattern : patterns != nullptr ? *patterns : Strings{}) {
      if (const auto text = with_variables(pattern, environment_)) {
        carries_variables |=
            defaults.emplace_back(*text) != pattern && pattern.find("${HUTCH_CHECKPOINT}") == std::string::npos;
      }
    }
    if (!has_room(place, origin, carries_variables)) return;
    if (const sys::Link* link = site_.planted_link(source)) {
      const std::string doubt = site_.doubt(*link, "grant it with --ro", source.path);
      notes_.skip_or_refuse(origin, "import", site_.caller, Path(spelled), doubt);
      note_not_imported(
          spelled, source,
          sys::format("{} is a link that a sandboxed command could have made; if you have checked it, run: hutch gc "
                      "--forget {}",
                      site_.caller.shown(link->path), site_.caller.pasted(site_.taint_of(link->path).value())));
      source.error = ENOENT;
    } else if (!source.exists() && is_asked_for) {
      notes_.skip_or_refuse(origin, "import", site_.caller, Path(spelled), sys::describe_errno(source.error));
    } else if (hidden_.covers(source.path)) {
      notes_.no_effect(origin, site_.caller.shown(target), "it is hidden; drop one of them");
      source.error = ENOENT;
    }
    if (!source.exists() && defaults.empty() && !layout_.store_of(target)) return;

    plan::Import import{.target = target, .origin = origin};
    if (source.exists()) TreeImport(site_, layout_, hidden_, import).add(source, target);
    if (source.is_directory() && target.name() == "plugins") read_plugin_records(import, site_);
    // An agent's whole history may be in a file of which only a few keys are wanted.
    if (source.is_file() && entry_for(policy_.files.import_keys, spelled, site_) != nullptr)
      std::erase_if(import.files[0].withheld, [](const std::string& why) { return why.ends_with(too_large); });
    const bool is_withheld =
        import.files.size() == 1 && import.files[0].target == target && !import.files[0].withheld.empty();
    if (is_withheld && origin.is_flag()) {
      throw sys::Error(sys::format("cannot import {0}: hutch would withhold {1}; to hand it over as it is: --ro {0}",
                                   site_.caller.pasted(Path(spelled)), import.files[0].withheld[0]));
    }
    if (is_withheld && is_structured(settings::format_of(target))) {
      note_not_imported(
          spelled, source,
          sys::format("hutch withholds {}; put a plain file of settings in its place", import.files[0].withheld[0]));
    }
    if (source.exists() ? source.is_file() && !is_withheld : !defaults.empty())
      read_settings(spelled, source, defaults, import);
    keep(std::move(import), place, source.exists() && source.is_directory());
  }

  Imports result;

 private:
  void note_not_imported(const std::string& spelled, const Resolved& source, const std::string& reason) {
    const std::string problem = sys::format("{} was not imported: {}", site_.caller.shown(spelled), reason);
    const settings::Format format = settings::format_of(spelled);
    const auto text =
        is_structured(format) ? site_.files.read(source.path, settings::max_settings_bytes) : std::nullopt;
    const auto document = text ? settings::parse_document(*text, format) : std::nullopt;
    if (document && settings::restricts(*document)) {
      notes_.add_lack({.problem = problem, .stops_launch = true}, site_.caller);
    } else {
      notes_.add_danger(problem);
    }
  }

  bool has_room(const Resolved& place, const Origin& origin, bool carries_variables) {
    const Path& target = place.path;
    const std::string shown = site_.caller.shown(target);
    const MountStep& holder = layout_.cover(target);
    if (site_.project.is_within(target) || site_.home.is_within(target)) {
      notes_.skip_or_refuse(origin, "import", site_.caller, target,
                            "it holds the project or your home; name the settings in it");
    } else if (const sys::Link* link = site_.planted_link(place)) {
      notes_.skip_or_refuse(origin, "import", site_.caller, target, site_.doubt(*link, "name", target));
    } else if (hidden_.covers(target)) {
      notes_.no_effect(origin, shown, "it is hidden; drop one of them");
    } else if (layout_.shows_host(target) &&
               (!origin.is_flag() || holder.target == target || !site_.files.exists(target))) {
      if (origin.is_flag() && !site_.files.exists(target))
        notes_.skip_or_refuse(origin, "import", site_.caller, target, sys::describe_errno(ENOENT));
      result.hosts_own.push_back(target);
      notes_.no_effect(origin, shown, holder.origin.text + " grants the host's own; drop one of them");
      if (carries_variables) {
        notes_.add_danger(sys::format("{} is the host's own, so it lacks what {} needs for its relay; drop {}", shown,
                                      origin.text, holder.origin.text));
      }
    } else {
      // What is in an imported directory comes with it, unless another mount lies between.
      return std::ranges::none_of(result.imports, [&](const plan::Import& other) {
        return target.is_within(other.target) && other.target.is_within(holder.target);
      });
    }
    return false;
  }

  // One named file: only its listed keys, without its secrets, over the profile's defaults.
  void read_settings(const std::string& spelled, const Resolved& source, const Strings& defaults,
                     plan::Import& import) {
    if (import.files.empty()) import.files.push_back({.target = import.target});
    plan::ImportedFile& file = import.files[0];
    const settings::Format format = settings::format_of(import.target);
    std::optional<std::string> text = source.exists() ? site_.files.read(source.path, max_bytes) : "";
    if (!text) {
      notes_.add_danger(sys::format("{} can't be read, so it was not imported", site_.caller.shown(source.path)));
      return;
    }
    const auto* keys = entry_for(policy_.files.import_keys, spelled, site_);
    import.is_busy = keys != nullptr;
    if (const auto whole =
            keys != nullptr && is_structured(format) ? settings::parse_document(*text, format) : std::nullopt)
      text = document_text(settings::select_keys(*whole, key_paths(*keys)), format);
    apply_edits(*text, spelled, edits_);
    const bool is_by_lines = keys != nullptr && !is_structured(format);
    if (is_by_lines) text = settings::select_lines(*text, *keys);
    settings::Filtered filtered = without_secrets(*text, is_by_lines ? settings::Format::registry : format);
    file.content = std::move(filtered.content);
    file.withheld = std::move(filtered.withheld);
    if (!is_structured(format)) {
      if (!source.exists()) file.content = sys::join(defaults, "");
      return;
    }
    if (!file.content) {
      notes_.add_danger(
          sys::format("{} is not valid, so it was not imported; mend it", site_.caller.shown(source.path)));
    }
    settings::Document document = settings::parse_document(file.content.value_or(""), format).value();
    // Of a file that was only referred to, the agent runs nothing.
    if (source.exists() && import.origin.kind != Origin::Kind::hutch) {
      result.settings.push_back({"your", import.target, document, site_.is_untouched(source)});
      if (!file.withheld.empty())
        result.settings.back().original = settings::parse_document(*text, format).value_or(document);
    }
    for (const auto& piece : defaults) {
      const auto added = settings::parse_document(piece, format);
      if (!added) {
        throw sys::Error(sys::format("the defaults for {} (from {}) are not valid in that file's format", spelled,
                                     import.origin.text));
      }
      settings::fill_in(document, *added);
    }
    if (!defaults.empty()) file.content = document_text(document, format);
  }

  [[nodiscard]] std::vector<Strings> key_paths(const Strings& keys) const {
    std::vector<Strings> paths;
    for (const auto& key : keys)
      std::ranges::replace(paths.emplace_back(sys::split(key, '/')), std::string("${PROJECT}"), site_.project.text());
    return paths;
  }

  void keep(plan::Import import, const Resolved& place, bool is_directory) {
    const Path& target = place.path;
    import.record = plan::base_state_directory(site_.kept, policy_.base) / "@imports" / plan::encode_as_path(target);
    add_links(result.steps, place.links, import.origin);
    if (const auto store = layout_.store_of(target)) {
      import.store = *store;
    } else {
      const MountStep step = state_step(policy_, site_, target, is_directory ? S_IFDIR : S_IFREG, import.origin);
      import.store = step.source;
      // Programs save a file by renaming another over it, which a mount on the file would refuse.
      import.is_mounted =
          is_directory || layout_.cover(target).purpose != Purpose::temporary || protected_.covers(target);
      if (import.is_mounted) result.steps.push_back(step);
    }
    result.imports.push_back(std::move(import));
  }

  const Policy& policy_;
  const Site& site_;
  const Layout& layout_;
  const std::vector<plan::Variable>& environment_;
  const std::vector<SettingEdit>& edits_;
  Notes& notes_;
  Notes repeated_;  // The protections will make the same.
  PathSelection hidden_;
  PathSelection protected_;
};

// The files that a wildcard in the last component names.
Strings expand_import(const PathSpec& spec, const std::string& spelled, const Policy& policy, const Site& site) {
  if (!sys::has_glob(sys::base_name(spec.rest)) || site.files.exists(spelled)) return {spelled};
  const std::string directory = sys::parent_path(spelled);
  Strings found;
  for (const auto& entry : site.files.list(original_of(directory, policy, site))) {
    if (sys::matches_glob(sys::base_name(spelled), entry.name)) found.push_back(sys::join_path(directory, entry.name));
  }
  return found.empty() ? Strings{spelled} : found;
}

}  // namespace

std::string original_of(const std::string& spelled, const Policy& policy, const Site& site) {
  std::optional<std::pair<std::string, std::string>> outermost;
  for (const auto& [inside, outside] : policy.files.import_sources) {
    const auto from = site.locate(inside);
    const auto to = site.locate(outside);
    if (from && to && sys::is_within(spelled, *from) && (!outermost || from->size() < outermost->first.size()))
      outermost = {*from, *to};
  }
  return outermost ? outermost->second + spelled.substr(outermost->first.size()) : spelled;
}

Imports plan_imports(const Policy& policy, const Site& site, const Layout& layout,
                     const std::vector<plan::Variable>& environment, const std::vector<SettingEdit>& edits,
                     Notes& notes) {
  if (policy.files.imports.empty() && policy.files.defaults.empty()) return {};
  struct Wanted {
    std::string spelled;
    Origin origin;
    bool is_asked_for = false;
  };
  std::map<Path, Wanted> wanted;  // By place, so that a directory comes before what is in it.
  for (const auto& spec : policy.files.imports) {
    const auto spelled = site.locate(spec, notes);
    for (const auto& one : spelled ? expand_import(spec, *spelled, policy, site) : Strings{}) {
      Wanted& known =
          wanted.try_emplace(place_inside(one, site, layout).path, Wanted{one, spec.origin, true}).first->second;
      known.origin = std::min(known.origin, spec.origin);
      // A profile's keys and defaults go by its own spelling.
      if (!spec.origin.is_flag()) known.spelled = one;
    }
  }
  for (const auto& [spec, text] : policy.files.defaults) {
    if (const auto spelled = site.locate(spec, notes))
      wanted.try_emplace(place_inside(*spelled, site, layout).path, Wanted{*spelled, spec.origin});
  }
  ImportPlanner planner(policy, site, layout, environment, edits, notes);
  for (const auto& [place, one] : wanted) {
    planner.add(
        one.spelled,
        one.is_asked_for ? site.files.resolve(original_of(one.spelled, policy, site)) : Resolved{.error = ENOENT},
        one.origin, one.is_asked_for);
  }
  const auto bring = [&](const Path& target, const Resolved& source, const Origin& origin) {
    planner.add(target, source, origin, true);
  };
  follow_referrals(planner.result, bring, policy, site, layout, notes);
  for (const auto& spec : policy.files.imports) {
    const auto spelled = sys::has_glob(sys::base_name(spec.rest)) ? site.locate(spec) : std::nullopt;
    const Path target = spelled ? place_inside(*spelled, site, layout).path : Path();
    if (const auto store = spelled ? layout.store_of(target) : std::nullopt)
      planner.result.patterns.emplace_back(target, *store);
  }
  return std::move(planner.result);
}

}  // namespace hutch::planner
