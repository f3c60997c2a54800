#pragma once

#include "config/profile.h"

namespace hutch::config {

// The [session] table: what an agent's arguments mean, and where its conversations are.
struct SessionSpec {
  std::string agent;  // The profile that has the table.
  // Arguments that go on with the conversation {id} on a terminal and without one, and that have the agent choose one.
  Strings resume, resume_piped, choose;
  std::string folder;  // A state directory, which has the hooks' notes.
  std::string files;   // A pattern within that.
  // In these, an entry has all the names of one flag, with spaces between them.
  Strings switches, options, repeated, lists;
  Strings continues;
  Strings dropped;
  Strings commands;    // Those of the agent's that have no conversation.
  Strings background;  // An entry is words in a row.
};

std::optional<SessionSpec> session_in(const ProfileText& source);
// That of a profile, or else of the last that it includes to have one.
std::optional<SessionSpec> session_of(const std::string& profile, const Caller& caller);

// What an agent's arguments say, less its prompt.
struct AgentWords {
  struct Flag {
    std::string name;  // The same for all its spellings.
    Strings words;
    bool adds_up = false;
  };

  AgentWords(const SessionSpec& spec, std::span<const std::string> words);

  std::vector<Flag> flags;  // Those that hold for a later session too.
  Strings unknown;          // Flags whose value can't be told from a prompt.
  std::string background;   // The words that would start work which outlives the command.
  bool continues = false;
  bool has_conversation = true;
};

}  // namespace hutch::config
