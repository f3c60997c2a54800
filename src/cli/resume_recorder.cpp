#include "cli/resume_recorder.h"

#include <algorithm>

#include "config/merge.h"
#include "plan/names.h"
#include "plan/state_paths.h"
#include "sandbox/leftovers.h"
#include "settings/guarded_io.h"
#include "settings/literals.h"
#include "settings/shapes.h"
#include "settings/values.h"
#include "sys/error.h"
#include "sys/file_tree.h"

namespace hutch::cli {
namespace {

constexpr const char* note_variable = "HUTCH_CONVERSATION_NOTE";

void make_room_for_launch(const sys::Path& folder) {
  constexpr size_t most_kept = 100;
  const auto entries = sys::list_directory(folder);
  if (entries.size() < most_kept + 20) return;
  std::vector<std::pair<int64_t, sys::Path>> by_age;
  for (const auto& entry : entries) {
    if (const auto status = sys::try_lstat(folder / entry.name))
      by_age.emplace_back(sys::nanoseconds(status->st_mtim), folder / entry.name);
  }
  std::ranges::sort(by_age, std::greater());
  for (size_t i = most_kept; i < by_age.size(); ++i) sys::remove_tree(by_age[i].second);
}

bool has_session_on_record(const sys::Path& file) try {
  return sys::try_lstat(file) && Launch::read(file, "").is_session();
} catch (const sys::Error&) {
  return false;
}

bool has_more_on_record(const Launch& launch) try {
  if (!sys::try_lstat(launch.file)) return false;
  const Launch earlier = Launch::read(launch.file, "");
  const auto has = [](const Launch& one, config::Key key) {
    return std::ranges::count(one.options, key, &config::Setting::key) > 0;
  };
  const auto is_lost = [&](config::Key key) { return has(earlier, key) && !has(launch, key); };
  return earlier.is_session() || is_lost(config::Key::image) || is_lost(config::Key::containers);
} catch (const sys::Error&) {
  return false;
}

// A grant and its revocation cancel each other.
void take_in_changes(const std::vector<plan::Granted>& changes, Launch& launch) {
  for (const auto& [grant, time, is_revoked] : changes) {
    if (grant.is_link()) continue;
    std::erase(launch.granted, grant);
    if (is_revoked) std::erase(launch.revoked, grant);
    (is_revoked ? launch.revoked : launch.granted).push_back(grant);
  }
}

}  // namespace

bool only_asks(const std::string& word) { return sys::is_one_of(word, {"--version", "-v", "-V", "--help", "-h"}); }

config::Setting anchored(config::Setting setting, const config::Caller& caller) {
  using enum config::Key;
  std::string& value = setting.value;
  const bool is_path = setting.key == net_log || setting.key == report || setting.key == learn ||
                       (setting.key == profile && (settings::holds(value, "/") || value.ends_with(".toml")));
  if (is_path && !value.empty() && !value.starts_with('~')) value = sys::join_path(caller.directory, value);
  return setting;
}

std::string version_of_profile(const sys::Path& file) {
  const auto status = sys::try_lstat(sys::HostFiles().resolve(file).path);
  return status ? sys::format("{}.{}", status->st_ino, sys::nanoseconds(status->st_ctim)) : "gone";
}

LaunchRecorder::LaunchRecorder(const Arguments& arguments, const std::string& short_form, const Launch* earlier,
                               config::Policy& policy, const config::Caller& caller)
    : arguments_(arguments), caller_(caller), earlier_(earlier), is_worth_resuming_(!policy.process.speaks_acp) {
  launch_.short_form = short_form;
  for (const auto& grant : earlier != nullptr ? earlier->revoked : plan::Grants{}) {
    if (grant.server.empty()) config::remove_grant(policy, grant, caller);
  }
  const Strings& operands = arguments.operands;
  const std::string profile = !short_form.empty() || operands.empty() ? short_form : sys::base_name(operands[0]);
  if (!is_worth_resuming_ || !sys::contains(policy.profiles, profile)) return;
  const Strings command = config::command_of(profile, caller);
  if (command.empty()) return;
  program_words_ = short_form.empty() ? 1 : command.size();
  const auto given = std::span(operands).subspan(program_words_);
  is_worth_resuming_ = std::ranges::none_of(given, only_asks);
  const auto set = [&](std::string_view name, const std::string& value) {
    policy.process.set.push_back({{std::string(name), value}, plan::Origin::hutch()});
  };
  set(sandbox::agent_variable, profile);
  spec_ = config::session_of(profile, caller);
  if (!spec_ || !is_worth_resuming_) return;
  words_.emplace(*spec_, given);
  if (!words_->background.empty()) {
    throw sys::Error(
        sys::format("`{0} {1}` returns at once, and its background work would end with the sandbox; leave out {1}, and "
                    "keep it running with: hutch --detach {0}",
                    sys::shell_word(profile), words_->background));
  }
  is_worth_resuming_ = words_->has_conversation;
  if (!is_worth_resuming_ || spec_->folder.empty()) return;
  launch_.note = ".hutch-" + plan::generate_name("note");
  set(note_variable, sys::join_path(spec_->folder, launch_.note));
}

void LaunchRecorder::follow(const plan::Plan& plan, supervisor::RunRequest& request) {
  if (earlier_ != nullptr && plan.project != earlier_->project) {
    throw sys::Error(
        sys::format("{} ran in the project {}, and would now get {}; put its .git back, or start a new run",
                    sys::shell_word(earlier_->name), caller_.shown(earlier_->project), caller_.shown(plan.project)));
  }
  if (!is_worth_resuming_ || (plan.name.empty() && !plan.undo.is_on && !words_)) return;
  state_ = plan.state_directory;
  launch_.project = plan.project;
  launch_.was_draft = plan.project_mode == plan::ProjectMode::draft;
  launch_.name = plan.name;
  describe_options(plan, request.policy);
  describe_command();
  if (words_) {
    find_agents_folder(plan);
    tell_of_crossing();
  }
  request.on_change = [this, &plan](const plan::Report& report) { save(plan, report); };
  request.on_end = [this, &plan](const plan::Report& report) { return finish(plan, report); };
}

void LaunchRecorder::describe_options(const plan::Plan& plan, const config::Policy& policy) {
  using enum config::Key;
  launch_.directory =
      sys::HostFiles().resolve(sys::join_path(caller_.directory, policy.files.project.value_or("."))).path;
  launch_.loads_saved = !arguments_.has("no-saved");
  if (earlier_ != nullptr) launch_.revoked = earlier_->revoked;
  for (const auto& option : arguments_.settings) {
    const bool is_implied = !launch_.short_form.empty() &&
                            (option.key == repo || (option.key == profile && option.value == launch_.short_form));
    if (is_implied || std::ranges::count(std::array{project, name, report, learn}, option.key) > 0) continue;
    if (const size_t sign = option.value.find('='); option.key == env_pass && sign != std::string::npos) {
      const std::string variable = option.value.substr(0, sign);
      const std::string value = option.value.substr(sign + 1);
      if (!value.empty() && settings::harmless_variable(variable, value) != value) {
        launch_.withheld_variables.push_back(variable);
        secrets_.push_back(value);
        continue;
      }
    }
    launch_.options.push_back(anchored(option, caller_));
  }
  for (const auto& file : policy.profile_files) {
    const sys::Path real = sys::HostFiles().resolve(file).path;
    if (!file.is_within(caller_.profile_directory) &&
        (real.is_within(plan.project) || file.is_within(plan.project) || plan::was_writable(state_, real)))
      launch_.profile_versions.push_back(version_of_profile(file) + " " + file.text());
  }
}

bool LaunchRecorder::holds_secret(const Strings& words) const {
  constexpr size_t shortest_secret = 8;
  std::string line = sys::join(words, " ");
  const auto is_there = [&](const std::string& secret) {
    return secret.size() >= shortest_secret && settings::holds(line, secret);
  };
  return std::ranges::any_of(secrets_, is_there) || settings::without_url_logins(line) != line ||
         !settings::mask_literals(line).empty();
}

void LaunchRecorder::describe_command() {
  const Strings& operands = arguments_.operands;
  const auto given = operands.begin() + static_cast<ptrdiff_t>(program_words_);
  if (!words_) {
    launch_.command.assign(launch_.short_form.empty() ? operands.begin() : given, operands.end());
    launch_.is_command_withheld = holds_secret(launch_.command);
    if (launch_.is_command_withheld) launch_.command.clear();
    return;
  }
  launch_.agent = spec_->agent;
  if (launch_.short_form.empty()) launch_.command.assign(operands.begin(), given);
  launch_.unknown_flags = words_->unknown;
  for (const auto& flag : words_->flags) {
    if (holds_secret(flag.words)) {
      launch_.withheld_flags.push_back(flag.name);
    } else {
      launch_.flags.insert(launch_.flags.end(), flag.words.begin(), flag.words.end());
    }
  }
  if (earlier_ != nullptr)
    launch_.conversation = {.id = earlier_->conversation.id, .file = earlier_->conversation.file};
}

void LaunchRecorder::find_agents_folder(const plan::Plan& plan) {
  if (spec_->folder.empty()) return;
  const sys::Path inside = sys::HostFiles().resolve(plan.home / spec_->folder.substr(2)).path;
  const plan::MountStep* holder = nullptr;
  for (const auto& step : plan.view.steps) {
    if (!step.source.empty() && !step.read_only && !step.target.is_root() && inside.is_within(step.target) &&
        (holder == nullptr || step.target.is_within(holder->target)))
      holder = &step;
  }
  if (holder == nullptr) return;
  const sys::Path own = inside.moved(holder->target, holder->source);
  launch_.own_folder = own;
  launch_.pattern = spec_->files;
  if (!launch_.was_draft) return;
  const sys::Path kept = launch_of_draft(state_, plan.name).parent();
  if (!own.is_within(kept) || holder->layers.empty()) return;
  launch_.own_folder = sys::relative_path(own, kept);
  launch_.shared_folder = inside.moved(holder->target, holder->layers[0]);
  drafts_own_ = settings::conversations_since(own, launch_.pattern, 0);
}

sys::Path LaunchRecorder::mark_of_latest_draft() const {
  return plan::project_state_directory(state_, launch_.project) / "latest-draft" / plan::encode_as_path(launch_.agent);
}

void LaunchRecorder::tell_of_crossing() {
  const bool is_resumed = !launch_.conversation.id.empty();
  if (!launch_.was_draft) {
    if (!is_resumed && words_->continues) tell_of_later_draft();
    return;
  }
  const std::string name = sys::shell_word(launch_.name);
  if (is_resumed) {
    has_told_ = !earlier_->was_draft;
    if (has_told_) {
      sys::tell(sys::format(
          "this conversation began on the real tree, and from here on it goes on only in the draft {}", name));
    }
    return;
  }
  if (!words_->continues) return;
  const int64_t own_latest = drafts_own_.empty() ? 0 : drafts_own_[0].changed + 1;
  has_told_ = launch_.pattern.empty() || launch_.shared_folder.empty() ||
              !settings::conversations_since(launch_.shared_folder, launch_.pattern, own_latest).empty();
  if (!has_told_) return;
  const bool has_own = has_session_on_record(launch_of_draft(state_, launch_.name));
  sys::tell(sys::format("{} may continue a conversation from the real tree, which then goes on only in the draft {}{}",
                        launch_.agent, name, has_own ? "; for the draft's own: hutch resume " + name : ""));
}

void LaunchRecorder::tell_of_later_draft() const {
  const auto draft = sys::try_read_file(mark_of_latest_draft());
  if (!draft || draft->empty()) return;
  const std::string name = sys::shell_word(*draft);
  sys::tell(
      has_session_on_record(launch_of_draft(state_, *draft))
          ? sys::format("{0} last ran in the draft {1}, whose conversation stays there, so it can continue only "
                        "one from the real tree; for the draft's: hutch resume {1}",
                        launch_.agent, name)
          : sys::format("{} last ran in the draft {}, which is gone with its conversation, so it can continue only "
                        "one from the real tree",
                        launch_.agent, name));
}

bool LaunchRecorder::is_from_project(const settings::Conversation& conversation) const {
  return !launch_.shared_folder.empty() && !conversation.file.empty() &&
         std::ranges::count(drafts_own_, conversation.file, &settings::Conversation::file) == 0 &&
         settings::inspect_exactly(launch_.shared_folder / conversation.file).has_value();
}

void LaunchRecorder::choose_file(const plan::Plan& plan) {
  const sys::Path with_checkpoints = launch_of_run(state_, plan.project, launch_.name);
  if (launch_.was_draft) {
    launch_.file = launch_of_draft(state_, launch_.name);
  } else if (plan.undo.is_on && sys::try_lstat(with_checkpoints.parent())) {
    launch_.file = with_checkpoints;
  } else {
    make_room_for_launch(bare_launches(state_, plan.project));
    launch_.file = bare_launches(state_, plan.project) / launch_.name / "launch";
  }
  // To run the tests in a draft is not to give up its conversation, its root or its containers.
  if (launch_.was_draft && !launch_.is_session() && has_more_on_record(launch_)) is_worth_resuming_ = false;
  sys::make_directories(launch_.file.parent());
}

void LaunchRecorder::save(const plan::Plan& plan, const plan::Report& report) try {
  if (launch_.began == 0) {
    // A file's time may be a tick behind the precise clock.
    launch_.began = sys::now_nanoseconds(CLOCK_REALTIME_COARSE);
    launch_.name = report.name;
    launch_.identity =
        sys::try_read_file(plan::project_state_directory(state_, plan.project) / "identity").value_or("");
    choose_file(plan);
  }
  if (!is_worth_resuming_ || launch_.file.empty()) return;
  take_in_changes(report.granted, launch_);
  launch_.write();
  if (!launch_.is_session()) return;
  const sys::Path mark = mark_of_latest_draft();
  if (launch_.was_draft) {
    sys::make_directories(mark.parent());
    sys::replace_file(mark, launch_.name, false);
  } else {
    ::unlink(mark.c_str());
  }
} catch (const sys::Error& error) {
  // An account with no home keeps nothing between runs.
  if (error.code() != EACCES && error.code() != EROFS && error.code() != ENOTDIR) failure_ = error.what();
}

Strings LaunchRecorder::finish(const plan::Plan& plan, const plan::Report& report) {
  Strings lines;
  if (launch_.file.empty()) is_worth_resuming_ = false;
  try {
    if (is_worth_resuming_) launch_.settle(state_);
    const bool has_conversation = launch_.is_session() && launch_.was_draft && !launch_.conversation.id.empty();
    // With this, a draft is kept though no file of the project has changed.
    if (has_conversation) sys::replace_file(launch_.file.parent() / "conversation", launch_.conversation.id, false);
    if (!has_told_ && launch_.conversation.changed != 0 && is_from_project(launch_.conversation)) {
      lines.push_back(sys::format("that conversation began on the real tree, and has gone on only in the draft {}",
                                  sys::shell_word(launch_.name)));
    }
  } catch (const sys::Error& error) {
    launch_.knowledge = Launch::Knowledge::unknown;
    lines.push_back(sys::format("cannot tell which conversation this run had: {}", error.what()));
  }
  save(plan, report);
  if (is_worth_resuming_ && !launch_.own_folder.empty())
    ::unlinkat(sys::try_open_exact(launch_.agents_folder(), O_PATH | O_DIRECTORY).get(), launch_.note.c_str(), 0);
  if (!failure_.empty()) lines.push_back(sys::format("`hutch resume` may not know this run: {}", failure_));
  return lines;
}

}  // namespace hutch::cli
