#include "cli/resume_launch.h"

#include <algorithm>

#include "plan/state_paths.h"
#include "settings/guarded_io.h"
#include "settings/shapes.h"
#include "supervisor/registry/registry.h"
#include "sys/error.h"
#include "sys/file_tree.h"

namespace hutch::cli {
namespace {

// The file is a list of KEY=VALUE, each ended by a NUL, since arguments and paths are arbitrary bytes.
constexpr std::string_view launch_version = "1";

void launch_fields(auto& launch, auto&& each) {
  each("project", launch.project);
  each("identity", launch.identity);
  each("directory", launch.directory);
  each("began", launch.began);
  each("draft", launch.was_draft);
  each("option", launch.options);
  each("saved", launch.loads_saved);
  each("profile-version", launch.profile_versions);
  each("withheld-variable", launch.withheld_variables);
  each("granted", launch.granted);
  each("revoked", launch.revoked);
  each("short-form", launch.short_form);
  each("command", launch.command);
  each("withheld-command", launch.is_command_withheld);
  each("agent", launch.agent);
  each("flag", launch.flags);
  each("withheld-flag", launch.withheld_flags);
  each("unknown-flag", launch.unknown_flags);
  each("own-folder", launch.own_folder);
  each("shared-folder", launch.shared_folder);
  each("pattern", launch.pattern);
  each("note", launch.note);
  each("conversation", launch.conversation.id);
  each("conversation-file", launch.conversation.file);
  each("knowledge", launch.knowledge);
}

template <class Number>
concept Countable = std::is_integral_v<Number> || std::is_enum_v<Number>;

std::pair<std::string, std::string> parted_at_equals(const std::string& text) {
  const size_t sign = text.find('=');
  if (sign == std::string::npos) throw sys::Error("it is damaged");
  return {text.substr(0, sign), text.substr(sign + 1)};
}

struct LaunchWriter {
  void operator()(std::string_view key, const std::string& value) { text += sys::format("{}={}", key, value) + '\0'; }
  void operator()(std::string_view key, Countable auto value) {
    (*this)(key, std::to_string(static_cast<int64_t>(value)));
  }
  void operator()(std::string_view key, const config::Setting& option) {
    (*this)(key, sys::format("{}={}", config::option_for(option.key).flag, option.value));
  }
  void operator()(std::string_view key, const plan::Grant& grant) {
    (*this)(key, sys::format("{}={}={}", grant.flag(), grant.server, grant.value));
  }
  template <class Item>
  void operator()(std::string_view key, const std::vector<Item>& items) {
    for (const auto& item : items) (*this)(key, item);
  }

  std::string text;
};

struct LaunchValue {
  void put_in(std::string& into) const { into = text; }
  void put_in(sys::Path& into) const { into = text.empty() ? sys::Path() : sys::Path(text); }
  template <Countable Number>
  void put_in(Number& into) const {
    const auto number = sys::parse_number<int64_t>(text);
    if (!number) throw sys::Error("it is damaged");
    into = static_cast<Number>(*number);
  }
  void put_in(config::Setting& into) const {
    const auto [flag, value] = parted_at_equals(text);
    const auto options = config::policy_options();
    const auto option = std::ranges::find(options, flag, &config::Option::flag);
    if (option == options.end() || flag.empty()) throw sys::Error("a newer hutch wrote it");
    into = config::Setting::flag(option->key, value);
  }
  void put_in(plan::Grant& into) const {
    const auto [flag, rest] = parted_at_equals(text);
    const auto [server, value] = parted_at_equals(rest);
    const auto grant = plan::Grant::of_any(flag, value);
    if (!grant) throw sys::Error("a newer hutch wrote it");
    into = *grant;
    into.server = server;
  }
  template <class Item>
  void put_in(std::vector<Item>& into) const {
    put_in(into.emplace_back());
  }

  std::string text;
};

// The other runs that could write its agent's files since it began.
std::vector<Launch> launches_beside(const Launch& launch, const sys::Path& state_directory) {
  std::vector<Launch> others = launches_in(state_directory, launch.project);
  std::erase_if(others, [&](const Launch& other) {
    return other.note == launch.note || other.agents_folder() != launch.agents_folder() ||
           (other.knowledge != Launch::Knowledge::open && other.written < launch.began);
  });
  return others;
}

std::string note_of_launch(const Launch& launch) {
  return launch.own_folder.empty() ? "" : settings::read_exactly(launch.agents_folder() / launch.note).value_or("");
}

// Where no hook has run, a file is the run's only if it can be no other's. False if that leaves a doubt.
bool rule_out_others(std::vector<settings::Conversation>& candidates, const std::vector<Launch>& others) {
  for (const auto& other : others) {
    const std::string noted = note_of_launch(other) + other.conversation.id;
    std::erase_if(candidates, [&](const auto& one) { return settings::holds(noted, one.id); });
  }
  const supervisor::Registry registry(config::Caller::current().runtime_directory, false);
  const auto may_claim_more = [&](const Launch& other) {
    return other.knowledge == Launch::Knowledge::unknown ||
           (other.knowledge == Launch::Knowledge::open && registry.is_live(other.name));
  };
  return others.empty() || candidates.empty() ||
         (candidates.size() == 1 && std::ranges::none_of(others, may_claim_more));
}

}  // namespace

Launch Launch::read(const sys::Path& file, std::string name) try {
  Launch launch{.file = file, .name = std::move(name)};
  launch.written = sys::nanoseconds(sys::stat_of(sys::open_file(file, O_PATH).get()).st_ctim);
  const Strings entries = sys::split(sys::read_file(file, 16 * sys::mebibyte), '\0');
  if (entries.empty() || !entries.back().starts_with("version=")) throw sys::Error("it is damaged");
  if (parted_at_equals(entries.back()).second != launch_version) throw sys::Error("a newer hutch wrote it");
  for (const auto& entry : entries) {
    const auto parts = parted_at_equals(entry);
    launch_fields(launch, [&](std::string_view key, auto& member) {
      if (key == parts.first) LaunchValue{parts.second}.put_in(member);
    });
  }
  return launch;
} catch (const sys::Error& error) {
  throw sys::Error(sys::format("cannot use {} ({}); start the run as you did before", file, error.what()));
}

void Launch::write() const {
  LaunchWriter writer;
  launch_fields(*this, writer);
  writer("version", std::string(launch_version));  // Last, so that a file that was cut short shows it.
  sys::replace_file(file, writer.text, false);
}

void Launch::settle(const sys::Path& state_directory) {
  if (knowledge != Knowledge::open) return;
  knowledge = Knowledge::known;
  if (!is_session()) return;
  const std::string noted = note_of_launch(*this);
  if (pattern.empty()) {
    if (const std::string id = settings::last_id_in(noted); !id.empty()) conversation = {.id = id};
    if (conversation.id.empty()) knowledge = Knowledge::unknown;
    return;
  }
  auto candidates = settings::conversations_since(agents_folder(), pattern, began);
  std::erase_if(candidates, [&](const auto& one) { return !noted.empty() && !settings::holds(noted, one.id); });
  if (noted.empty() && !candidates.empty() && !rule_out_others(candidates, launches_beside(*this, state_directory))) {
    if (conversation.id.empty()) knowledge = Knowledge::unknown;
    return;
  }
  // A run in which nothing was said leaves a draft the conversation that it had.
  if (candidates.empty() && conversation.id.empty() && !shared_folder.empty())
    candidates = settings::conversations_since(agents_folder(), pattern, 0);
  if (!candidates.empty()) conversation = candidates[0];
}

// A fork copies `kept`.
sys::Path launch_of_draft(const sys::Path& state_directory, const std::string& name) {
  return plan::drafts_directory(state_directory) / name / "kept/launch";
}

sys::Path launch_of_run(const sys::Path& state_directory, const sys::Path& project, const std::string& name) {
  return plan::checkpoints_directory(state_directory, project) / "runs" / name / "launch";
}

sys::Path bare_launches(const sys::Path& state_directory, const sys::Path& project) {
  return plan::project_state_directory(state_directory, project) / "launches";
}

std::vector<Launch> launches_in(const sys::Path& state_directory, const sys::Path& project) {
  std::vector<Launch> found;
  const auto add = [&](const sys::Path& file, const std::string& name) {
    try {
      if (!sys::try_lstat(file)) return;
      if (Launch launch = Launch::read(file, name); launch.project == project) found.push_back(std::move(launch));
    } catch (const sys::Error&) {
      return;  // Whoever names it is told.
    }
  };
  for (const auto& draft : sys::try_list_directory(plan::drafts_directory(state_directory)))
    add(launch_of_draft(state_directory, draft.name), draft.name);
  for (const auto& run : sys::try_list_directory(plan::checkpoints_directory(state_directory, project) / "runs"))
    add(launch_of_run(state_directory, project, run.name), run.name);
  for (const auto& run : sys::try_list_directory(bare_launches(state_directory, project)))
    add(bare_launches(state_directory, project) / run.name / "launch", run.name);
  std::ranges::stable_sort(found, std::greater(), &Launch::written);
  return found;
}

bool forget_bare_launch(const std::string& name) {
  const auto caller = config::Caller::current();
  for (sys::Path project = caller.directory; !project.is_root(); project = project.parent()) {
    const sys::Path folder = bare_launches(caller.state_directory, project);
    if (!sys::has_entry(sys::try_list_directory(folder), name)) continue;
    sys::remove_tree(folder / name);
    return true;
  }
  return false;
}

}  // namespace hutch::cli
