#include "reader/answers.h"

#include <algorithm>

#include "git/config.h"
#include "git/index.h"
#include "reader/conversations.h"
#include "reader/edits.h"
#include "settings/dotenv.h"
#include "settings/hooks.h"
#include "settings/program_references.h"
#include "settings/referrals.h"
#include "settings/secrets.h"
#include "settings/stand_ins.h"

namespace hutch::reader {
namespace {

ipc::ConfigEntries answer_alone(const ipc::ParseGitConfig& question) {
  ipc::ConfigEntries found;
  for (auto& item : git::parse_config(question.text))
    found.settings.emplace_back(std::move(item.key), std::move(item.value));
  return found;
}

ipc::ConfigEntries answer_alone(const ipc::ParseDotenv& question) {
  ipc::ConfigEntries found;
  for (const auto& entry : settings::as_table(settings::parse_dotenv(question.text)))
    found.settings.emplace_back(entry.key(), settings::as_text(entry.value()));
  return found;
}

ipc::ScriptCommands answer_alone(const ipc::FindCommands& question) {
  return {settings::commands_of_script(question.script, question.home)};
}

ipc::Values answer_alone(const ipc::FindIncludes& question) { return {settings::includes_in(question.note)}; }

ipc::Rewritten answer_alone(const ipc::MaskFile& question) {
  auto [content, withheld] = settings::mask_of(question.text, question.format);
  return {std::move(content), std::move(withheld)};
}

ipc::Rewritten answer_alone(const ipc::MergeSettings& question) {
  return {merge_settings(question.format, question.copy, question.before, question.after)};
}

ipc::Rewritten answer_alone(const ipc::CarryEdits& question) {
  return {carry_edits(question.format, question.original, question.given, question.edited)};
}

ipc::IsSo answer_alone(const ipc::DifferInPower& question) {
  return {(question.only_servers ? differ_in_servers : differ_in_power)(question.name, question.one, question.other)};
}

ipc::IsSo answer_alone(const ipc::HasOwnLogin& question) {
  return {settings::has_own_login(question.text, question.stand_ins)};
}

ipc::Rewritten answer_alone(const ipc::AddStandIns& question) {
  return {settings::with_stand_ins(question.text, question.stand_ins)};
}

ipc::Values answer_alone(const ipc::FindDotenvSecrets& question) { return {secrets_in_dotenv(question.text)}; }

ipc::Rewritten answer_alone(const ipc::MaskConversation& question) {
  return {mask_conversation(question.lines, question.secrets)};
}

ipc::Rewritten answer_alone(const ipc::DisarmConversation& question) { return {disarm_conversation(question.lines)}; }

std::string take_step(Screen& screen, const ipc::ScreenStep& step) {
  using enum ipc::ScreenStep::Kind;
  switch (step.kind) {
    case follow:
      screen.follow(step.text);
      return "";
    case resize:
      screen.resize(step.rows, step.columns);
      return "";
    case enter:
      return screen.enter();
    case leave:
      return screen.leave();
    case uncover:
      return screen.uncover();
    case show_notice:
      return screen.show_notice(step.text);
    case hide_notice:
      return screen.hide_notice();
    case text:
      return screen.text();
    default:
      return screen.rest_of_plain();
  }
}

}  // namespace

ipc::ReaderMessage Answers::to(const ipc::ReaderMessage& question) {
  const auto dispatch = [this](const auto& one) -> ipc::ReaderMessage {
    if constexpr (requires { answer_alone(one); }) {
      return answer_alone(one);
    } else if constexpr (requires { typename std::decay_t<decltype(one)>::Answer; }) {
      return this->answer(one);
    } else {
      throw sys::Error("a reader got a message that does not belong here");
    }
  };
  return std::visit(dispatch, question);
}

ipc::IsSo Answers::answer(const ipc::IsIgnored& question) {
  const auto& [work_tree, excludes, path, is_directory] = question;
  return {
      rules_.try_emplace({work_tree, excludes}, files_, work_tree, excludes).first->second.ignores(path, is_directory)};
}

ipc::Tracked Answers::answer(const ipc::FindTracked& question) {
  const auto& [index, path] = question;
  if (!indexes_.contains(index)) indexes_[index] = git::paths_in_index(files_, index);
  if (!git::has_within(indexes_[index], path)) return {};
  const git::IndexEntry entry = git::find_in_index(files_, index, path).value_or(git::IndexEntry{});
  return {true, entry.mode, entry.size};
}

ipc::ProgramNeeds Answers::answer(const ipc::FindNeeds& question) {
  auto [is_script, is_shell_script, programs, libraries] =
      settings::find_references(files_, question.file, question.spelled, question.home);
  return {is_script, is_shell_script, std::move(programs), std::move(libraries)};
}

ipc::Shown Answers::answer(const ipc::FilterOutput& question) {
  if (!filter_) filter_.emplace(question.may_set_clipboard);
  sys::TerminalFilter fresh;
  sys::TerminalFilter& filter = question.stands_alone ? fresh : *filter_;
  std::string text = filter.output(question.bytes, question.may_ask);
  return {.text = std::move(text), .awaits_reply = filter.take_was_asked()};
}

ipc::Shown Answers::answer(const ipc::EndOutput& /*question*/) {
  return filter_ ? ipc::Shown{.text = filter_->end_reports(), .notes = filter_->notes()} : ipc::Shown{};
}

ipc::ScreenNews Answers::answer(const ipc::ScreenStep& question) {
  if (!screen_) screen_ = std::make_unique<Screen>();
  std::string text = take_step(*screen_, question);
  return {.text = std::move(text),
          .replies = screen_->take_replies(),
          .plain = screen_->take_plain(),
          .title = screen_->take_title(),
          .is_alternate = screen_->is_alternate(),
          .is_between_tokens = screen_->is_between_tokens()};
}

}  // namespace hutch::reader
