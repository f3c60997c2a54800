#include "cli/engine_output.h"

#include <unistd.h>

#include <map>

#include "cli/output.h"
#include "supervisor/wait_line.h"
#include "sys/format.h"

namespace hutch::cli {
namespace {

void print_patch_text(std::string_view text, bool is_coloured) {
  std::string shown;
  bool in_header = false;
  for (const auto& line : sys::split(text, '\n')) {
    in_header = line.starts_with("diff --git ") || (in_header && !line.starts_with("@@"));
    const size_t kind = std::string_view("-+@").find(line[0]);
    const char* style = in_header ? "1" : kind == std::string_view::npos ? "0" : std::array{"31", "32", "36"}.at(kind);
    shown += is_coloured ? sys::format("\x1b[{}m{}\x1b[0m\n", style, sys::printable(line, "\t"))
                         : sys::printable(line, "\t") + "\n";
  }
  print(shown);
}

std::string read_choice() {
  std::string line;
  for (char c = 0; c != '\n'; line += c) {
    if (sys::must("read your answer", ::read, STDIN_FILENO, &c, 1) == 1) continue;
    if (line.empty())
      throw sys::Error("the answers ended before the questions, so nothing was changed; q ends them early");
    break;
  }
  if (::isatty(STDIN_FILENO) == 0) print("\n");
  return sys::lowercase(sys::trim(line));
}

char choose(const ipc::Offer& offer, bool is_coloured) {
  const std::map<char, std::string> words{
      {'y', "[y]es"}, {'n', "[n]o"}, {'h', "by [h]unk"}, {'a', "[a]ll the rest"}, {'q', "[q]uit asking"}};
  Strings choices;
  for (const char key : offer.keys) choices.push_back(words.at(key));
  for (;;) {
    const std::string prompt = sys::format("{} {}:", sys::printable(offer.question), sys::join(choices, ", "));
    print(is_coloured ? "\x1b[1;34m" + prompt + "\x1b[0m " : prompt + " ");
    const std::string line = read_choice();
    if (!line.empty() && offer.keys.find(line[0]) != std::string::npos) return line[0];
  }
}

// None for a diff, whose terminal a pager may have.
const char* title_of_wait(const ipc::EngineMessage& request) {
  return std::holds_alternative<ipc::UndoRun>(request)              ? "working on the undo"
         : std::holds_alternative<ipc::ApplyDraft>(request)         ? "working on the apply"
         : std::holds_alternative<ipc::RebaseDraft>(request)        ? "rebasing the draft"
         : std::holds_alternative<ipc::ForkDraft>(request)          ? "copying the draft"
         : std::holds_alternative<ipc::SaveCheckpoint>(request)     ? "taking a checkpoint"
         : std::holds_alternative<ipc::Discard>(request)            ? "removing its files"
         : std::holds_alternative<ipc::CollectCheckpoints>(request) ? "removing old checkpoints"
                                                                    : "";
}

}  // namespace

ipc::EngineMessage EngineOutput::receive(const ipc::EngineMessage& request) const {
  return supervisor::WaitLine(title_of_wait(request)).receive(engine_);
}

void EngineOutput::hear(const ipc::EngineMessage& news) {
  if (const auto* file = std::get_if<ipc::FileSummary>(&news)) {
    add_summary(*file);
    return;
  }
  print_summaries();
  if (const auto* patch = std::get_if<ipc::PatchText>(&news))
    is_patch_ ? print(patch->text) : print_patch_text(patch->text, is_coloured_);
  if (const auto* remark = std::get_if<ipc::Remark>(&news)) print_line(remark->text);
  if (const auto* offer = std::get_if<ipc::Offer>(&news)) engine_.send(ipc::Chosen{choose(*offer, is_coloured_)});
}

void EngineOutput::add_summary(const ipc::FileSummary& file) {
  using enum ipc::FileSummary::Form;
  ++files_;
  added_ += file.added;
  removed_ += file.removed;
  const std::string size = file.form == untracked_kind ? ""
                           : file.form == binary       ? "binary"
                           : file.form == too_large    ? sys::size_text(file.bytes)
                                                       : sys::format("+{} -{}", file.added, file.removed);
  rows_.push_back(
      {std::array{"new", "changed", "deleted"}.at(static_cast<size_t>(file.kind)), file.path, size, file.remark});
}

void EngineOutput::print_summaries() {
  if (!rows_.empty()) print_table(std::exchange(rows_, {}), " ");
}

std::string EngineOutput::total() const {
  return sys::format("{} changed, {}(+), {}(-)", sys::counted(files_, "file"), sys::counted(added_, "insertion"),
                     sys::counted(removed_, "deletion"));
}

std::pair<std::string, Strings> name_and_paths(const Arguments& arguments) {
  const Strings& words = arguments.operands;
  const bool has_name = words.size() > arguments.after_dashes;
  return {has_name ? words[0] : "", Strings(words.begin() + (has_name ? 1 : 0), words.end())};
}

std::string value_of(const Arguments& arguments, const std::string& option) {
  return arguments.get(option).value_or(config::Setting{}).value;
}

}  // namespace hutch::cli
