#pragma once

#include "settings/document.h"

// What an agent's notes and settings refer to, apart from programs.
namespace hutch::settings {

// The paths that a note includes with `@path`, as they are spelled. One in a code span is only text.
Strings includes_in(std::string_view note);

// The files of instructions and roles that settings name, as they are spelled.
Strings files_named_in(const Document& document);

// The plugins that settings turn on, each as NAME@MARKETPLACE.
Strings enabled_plugins(const Document& document);

// A plugin's file, with the plugin's folder in place of the variables that stand for it.
Document with_plugin_root(Document document, const std::string& root);

// The variables that MCP servers take from the agent's environment, and can't do without.
Strings variables_wanted_by(const Document& document);

// How the user can pass a secret that was withheld at `place` in a file, since each agent has a way of its own. Empty
// if there is none.
std::string way_to_pass(std::string_view file, std::string_view place);

}  // namespace hutch::settings
