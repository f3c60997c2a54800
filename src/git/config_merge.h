#pragma once

#include <functional>
#include <map>

#include "git/config.h"

// Carries changes between a repository's config and a sandbox's private copy of it.
namespace hutch::git {

// The values of each key. As a change, a key with none is removed.
using Values = std::map<std::string, Strings>;

Values values_of(const std::vector<Config::Item>& items);
Values changes_between(const Values& before, const Values& after);

// `text` with the changes made. Its other lines, comments included, stay as they are.
std::string with_changes(std::string text, const Values& changes);

// True for the absolute path of a repository in which no command can have planted a hook.
using PathTest = std::function<bool(const std::string& path)>;

struct Verdict {
  Values harmless;  // They can neither run code nor send anything that exists somewhere else.
  Values held;
  Strings news;  // What is harmless, but worth saying: "the new remote fork (URL)".
};

// Judges what a command changed from `base` to `copy`. `host` is the real file now, and `effective`
// all that git on the host reads, with the user's own files and every include.
Verdict judge_changes(const Values& base, const Values& copy, const Values& host, const Values& effective,
                      const PathTest& is_trusted);

// The keys of a new repository's own config that could run code.
Strings find_live_keys(const Values& values, const PathTest& is_trusted);

}  // namespace hutch::git
