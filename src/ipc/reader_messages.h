#pragma once

#include <variant>

#include "ipc/failure.h"
#include "sys/path.h"
#include "sys/text.h"

// What hutch asks of a reader about bytes that a command could have chosen. Each question names its answer, and any
// may end in a Failure.
namespace hutch::settings {
enum class Format : uint8_t;
}

namespace hutch::ipc {

// With a channel, which a copy of the reader is to serve. It has no answer.
struct Branch {};

// With a file, for the questions that name its path. It has no answer.
struct HandOver {
  sys::Path path;
  int64_t changed = 0;

  void fields(auto& each) { each(path, changed); }
};

struct IsSo {
  bool is_so = false;

  void fields(auto& each) { each(is_so); }
};

struct Rewritten {
  std::optional<std::string> text;  // Nothing if it can't be done.
  Strings withheld;

  void fields(auto& each) { each(text, withheld); }
};

struct Values {
  Strings values;

  void fields(auto& each) { each(values); }
};

struct ConfigEntries {
  std::vector<std::pair<std::string, std::string>> settings;

  void fields(auto& each) { each(settings); }
};

struct Tracked {
  bool has_any = false;  // The path, or one below it.
  uint32_t mode = 0;     // These two are 0 unless it has the path itself.
  uint32_t size = 0;

  void fields(auto& each) { each(has_any, mode, size); }
};

struct ProgramNeeds {
  bool is_script = false;
  bool is_shell_script = false;
  Strings programs;
  Strings libraries;

  void fields(auto& each) { each(is_script, is_shell_script, programs, libraries); }
};

struct ScriptCommands {
  std::vector<Strings> commands;

  void fields(auto& each) { each(commands); }
};

struct FindNeeds {
  using Answer = ProgramNeeds;
  sys::Path file;
  std::string spelled;
  sys::Path home;

  void fields(auto& each) { each(file, spelled, home); }
};

struct FindCommands {
  using Answer = ScriptCommands;
  std::string script;
  std::string home;

  void fields(auto& each) { each(script, home); }
};

struct FindIncludes {
  using Answer = Values;
  std::string note;

  void fields(auto& each) { each(note); }
};

struct ParseDotenv {
  using Answer = ConfigEntries;
  std::string text;

  void fields(auto& each) { each(text); }
};

struct ParseGitConfig {
  using Answer = ConfigEntries;
  std::string text;

  void fields(auto& each) { each(text); }
};

struct IsIgnored {
  using Answer = IsSo;
  sys::Path work_tree;
  sys::Path excludes;  // May be empty.
  sys::Path path;
  bool is_directory = false;

  void fields(auto& each) { each(work_tree, excludes, path, is_directory); }
};

struct FindTracked {
  using Answer = Tracked;
  sys::Path index;
  std::string path;  // Relative to the work tree.

  void fields(auto& each) { each(index, path); }
};

struct MaskFile {
  using Answer = Rewritten;
  std::string text;
  settings::Format format{};

  void fields(auto& each) { each(text, format); }
};

// Brings what the user has changed into the command's copy.
struct MergeSettings {
  using Answer = Rewritten;
  settings::Format format{};
  std::string copy;
  std::string before;
  std::string after;

  void fields(auto& each) { each(format, copy, before, after); }
};

// The other way: what the command has made of the copy that it was `given`, in the user's original.
struct CarryEdits {
  using Answer = Rewritten;
  settings::Format format{};
  std::string original;
  std::string given;
  std::string edited;

  void fields(auto& each) { each(format, original, given, edited); }
};

struct DifferInPower {
  using Answer = IsSo;
  std::string name;
  std::string one;
  std::string other;
  bool only_servers = false;

  void fields(auto& each) { each(name, one, other, only_servers); }
};

struct HasOwnLogin {
  using Answer = IsSo;
  std::string text;
  std::string stand_ins;

  void fields(auto& each) { each(text, stand_ins); }
};

struct AddStandIns {
  using Answer = Rewritten;
  std::string text;
  std::string stand_ins;

  void fields(auto& each) { each(text, stand_ins); }
};

struct FindDotenvSecrets {
  using Answer = Values;
  std::string text;

  void fields(auto& each) { each(text); }
};

// These two take whole lines of a conversation.
struct MaskConversation {
  using Answer = Rewritten;
  std::string lines;
  Strings secrets;

  void fields(auto& each) { each(lines, secrets); }
};

struct DisarmConversation {
  using Answer = Rewritten;
  std::string lines;

  void fields(auto& each) { each(lines); }
};

struct Shown {
  std::string text;  // For the user's terminal.
  bool awaits_reply = false;
  Strings notes;

  void fields(auto& each) { each(text, awaits_reply, notes); }
};

struct FilterOutput {
  using Answer = Shown;
  std::string bytes;
  bool may_ask = true;
  bool may_set_clipboard = false;
  bool stands_alone = false;  // It is no part of the command's stream.

  void fields(auto& each) { each(bytes, may_ask, may_set_clipboard, stands_alone); }
};

struct EndOutput {
  using Answer = Shown;
};

struct ScreenNews {
  std::string text;  // For the user's terminal, once it is filtered.
  std::string replies;
  std::string plain;
  std::optional<std::string> title;  // If the command has set one since.
  bool is_alternate = false;
  bool is_between_tokens = true;

  void fields(auto& each) { each(text, replies, plain, title, is_alternate, is_between_tokens); }
};

// These are the methods of `reader::Screen`.
struct ScreenStep {
  using Answer = ScreenNews;
  enum class Kind : uint8_t { follow, resize, enter, leave, uncover, show_notice, hide_notice, text, rest_of_plain };
  Kind kind = Kind::follow;
  std::string text;
  uint16_t rows = 0;
  uint16_t columns = 0;

  void fields(auto& each) { each(kind, text, rows, columns); }
};

using ReaderMessage =
    std::variant<Failure, Branch, HandOver, IsSo, Rewritten, Values, ConfigEntries, Tracked, Shown, ParseGitConfig,
                 IsIgnored, FindTracked, MaskFile, MergeSettings, CarryEdits, DifferInPower, HasOwnLogin, AddStandIns,
                 FindDotenvSecrets, MaskConversation, DisarmConversation, FilterOutput, EndOutput, ScreenNews,
                 ScreenStep, ProgramNeeds, ScriptCommands, FindNeeds, FindCommands, FindIncludes, ParseDotenv>;

}  // namespace hutch::ipc
