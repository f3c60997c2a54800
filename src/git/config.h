#pragma once

#include <functional>
#include <map>

#include "sys/file_tree.h"

namespace hutch::git {

struct UserFiles;

// Reads git's configuration files without running git, which would run what they say.
class Config {
 public:
  struct Item {
    std::string key;  // "section.name" or "section.Subsection.name".
    std::string value;
    std::string file;
    Strings conditions;  // Of the includes that led to it, where only git can judge them, as "onbranch:main".
    size_t header = 0;   // Offsets in the file's text: of its section's header, and of the item itself.
    size_t header_end = 0;
    size_t begin = 0;
    size_t end = 0;
  };

  // `git_directory` decides the includeIf conditions "gitdir:" and "worktree:", and may be empty.
  Config(const sys::FileTree& files, const UserFiles& user, sys::Path git_directory)
      : files_(files), user_(user), git_directory_(std::move(git_directory)) {}

  // Each call adds to what was read before, as a later file does in git.
  void read_user_files();
  void read_repository_files();

  // True if the item has no conditions but those of "hasconfig:" that `remote_urls` meet.
  [[nodiscard]] bool holds(const Item& item) const;
  // The last item for a key that holds, which is the one that git uses.
  [[nodiscard]] const Item* find(std::string_view key) const;
  // A path value as git expands it.
  [[nodiscard]] std::string path_of(const Item& item, std::string_view relative_to) const;

  std::vector<Item> items;
  std::vector<Item> includes;  // Each with its path expanded, whether or not its condition holds today.
  Strings remote_urls;         // For the caller to fill: a command can write the repository's own.

 private:
  void read(const std::string& file, int depth = 0, const Strings& conditions = {});
  [[nodiscard]] std::vector<Item> items_in(const std::string& file) const;
  [[nodiscard]] bool applies(const Item& include) const;
  [[nodiscard]] sys::Path work_tree() const;

  const sys::FileTree& files_;
  const UserFiles& user_;
  sys::Path git_directory_;
};

// The values of `remote.NAME.url`.
Strings remote_urls_in(const std::vector<Config::Item>& items);

// Takes any bytes. What git would refuse is skipped.
std::vector<Config::Item> parse_config(std::string_view text);

// Parses the text of a file, in whichever process may.
using ConfigParse = std::function<std::vector<Config::Item>(const std::string& file, const std::string& text)>;
inline std::vector<Config::Item> parse_here(const std::string& /*file*/, const std::string& text) {
  return parse_config(text);
}
std::vector<Config::Item> items_of(const std::vector<std::pair<std::string, std::string>>& settings);

using ParsedConfigs = std::map<std::string, std::vector<Config::Item>>;

// Where the user's own configuration is.
struct UserFiles {
  sys::Path home;
  Strings files;  // The system's first.
  ConfigParse parse = parse_here;
  ParsedConfigs* parsed = nullptr;  // If each file is to be read only once.
};

// "remote.origin.url" in its parts. Most keys have no subsection.
struct KeyParts {
  explicit KeyParts(std::string_view key);

  std::string section;
  std::optional<std::string> subsection;
  std::string name;
};

// Items as text that reads back the same. No key may hold a line break.
std::string config_text(const std::vector<Config::Item>& items);

}  // namespace hutch::git
