#pragma once

#include "history/drafts/bases.h"
#include "history/git_data.h"

namespace hutch::history {

// How a draft's changes to the host's git directories land. Where the host has left one alone, they land
// as files. Otherwise only objects do, and each ref that moved is set where it disturbs nothing.
class GitLanding {
 public:
  enum class Fate : uint8_t { ordinary, lands, stays_out };

  // `changes` are those that were selected.
  GitLanding(const Draft& draft, Bases& bases, Workbench& bench, const std::vector<const Change*>& changes);

  [[nodiscard]] Fate fate_of(const Change& change) const;
  // After the objects have landed.
  void write_refs(Lander& lander) const;
  // The files that it will write.
  [[nodiscard]] Strings ref_files() const;

  Strings notes;

 private:
  struct Ref {
    std::string directory;
    std::string name;
    std::string id;
  };

  [[nodiscard]] bool has_diverged(const std::vector<const Change*>& changes) const;
  void place_refs(Workbench& bench, const std::string& directory, const Differences& differences);

  const Draft& draft_;
  std::map<const Change*, Fate> fates_;
  std::vector<Ref> refs_;
};

}  // namespace hutch::history
