#pragma once

#include <map>

#include "changes/repository/workbench.h"

namespace hutch::changes {

// Git at work on several stores of objects, with none of their repositories' settings. What it makes stays in memory.
class Commits {
 public:
  // `objects` are folders. `sample` is the id of any object, which shows the kind of hash.
  Commits(const Workbench& bench, const Strings& objects, const std::string& sample, const std::string& shallow = "",
          std::string folder = "commits");

  // What git prints, or nothing if it fails.
  [[nodiscard]] std::optional<std::string> ask(Strings arguments, std::string input = "",
                                               Strings environment = {}) const;
  [[nodiscard]] std::string ask_line(Strings arguments, std::string input = "") const;

  [[nodiscard]] bool is_ancestor(const std::string& older, const std::string& newer) const;
  // "ID SUBJECT" for the newest of those that `tip` has and none of `known`.
  [[nodiscard]] Strings list(const std::string& tip, const Strings& known) const;
  // The object's id for each name, such as "COMMIT:PATH", or an empty text.
  [[nodiscard]] Strings resolve(const Strings& names) const;
  // An empty `from` is the empty tree.
  [[nodiscard]] Strings changed_paths(const std::string& from, const std::string& to) const;
  // New paths by their old ones.
  [[nodiscard]] std::map<std::string, std::string> renames(const std::string& from, const std::string& to) const;

  // As a rebase: the commits from `base` to `tip`, on top of `onto`. Returns the last, or nothing after a conflict.
  [[nodiscard]] std::optional<std::string> replay(const std::string& base, const std::string& tip,
                                                  const std::string& onto) const;
  // As a checkout: the index with what it has staged, but for another commit. Nothing if the two overlap.
  [[nodiscard]] std::optional<Entry> carry_index(const Entry& index, const std::string& from,
                                                 const std::string& to) const;

  // The objects that `tips` and `indexes` need, and `known` doesn't account for. Nothing if one is missing.
  [[nodiscard]] std::optional<Strings> needed_by(const Strings& tips, const std::vector<Entry>& indexes,
                                                 const Strings& known, bool may_be_missing = false) const;
  // Packs objects into `folder`/pack, each under the name that its content gives it. False if one is damaged.
  [[nodiscard]] bool pack(const Strings& ids, const std::string& folder) const;

 private:
  [[nodiscard]] std::optional<std::string> pick(const std::string& commit, const std::string& parent,
                                                const std::string& onto) const;
  [[nodiscard]] std::string index_variable(const Entry& index) const;

  const Workbench& bench_;
  std::string folder_;
};

}  // namespace hutch::changes
