#pragma once

#include <functional>

#include "policy/caller.h"
#include "sys/text.h"

namespace hutch::policy {

// Reads git's configuration files without running git, which would run what they say.
class GitConfig {
 public:
  struct Item {
    std::string key;  // "section.name" or "section.Subsection.name".
    std::string value;
    std::string file;
  };

  // `git_directory` decides includeIf "gitdir:" conditions, and may be empty.
  GitConfig(const Caller& caller, std::string git_directory)
      : caller_(caller), git_directory_(std::move(git_directory)) {}

  void read_user_files();
  void read(const std::string& file, int depth = 0);

  // The last item for a key, which is the one that git uses.
  [[nodiscard]] const Item* find(std::string_view key) const;

  // A path value as git expands it.
  [[nodiscard]] std::string path_of(const Item& item, const std::string& relative_to) const;

  std::vector<Item> items;
  Strings included;  // Every file named by an include, whether or not its condition holds today.

 private:
  [[nodiscard]] bool applies(const Item& include) const;

  const Caller& caller_;
  std::string git_directory_;
};

std::vector<GitConfig::Item> parse_git_config(std::string_view text);

}  // namespace hutch::policy
