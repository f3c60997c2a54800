#pragma once

#include <list>
#include <map>

#include "ipc/readers.h"
#include "plan/plan.h"
#include "sys/fd.h"

namespace hutch::settings {

// A private copy of the user's settings that the command has changed or added.
struct ChangedSetting {
  sys::Path target;  // Inside.
  sys::Path copy;
  const plan::Import* import = nullptr;
};

// The host's side of a run's state directories and imports, from before the launch until after the
// teardown. A run that has none pays nothing.
class KeptState {
 public:
  // Refreshes the imports, adding to `notices`, and makes the placeholders.
  KeptState(const plan::Plan& plan, Strings& notices);
  KeptState(const KeptState&) = delete;
  KeptState& operator=(const KeptState&) = delete;
  // Removes the placeholders, unless another run has mounted on them.
  ~KeptState();

  // Puts the imported files that are not mounted into the finished view, whose root is `root`.
  void copy_in(int root);
  // After `copy_out`: those that later runs will find changed.
  [[nodiscard]] std::vector<ChangedSetting> find_changed() const;

  // Keeps what the command made of them. Returns what went wrong.
  Strings copy_out();

 private:
  struct Loose {
    const plan::Import& import;
    sys::Fd directory;
    std::string content;
  };

  // Where the command's changes to a file of the state directory go.
  [[nodiscard]] sys::Path own_place_of(const sys::Path& stored) const;
  void find_changed_below(const plan::Import& import, std::vector<ChangedSetting>& found) const;
  [[nodiscard]] bool differ(const std::string& name, const std::string& one, const std::string& other,
                            bool only_servers = false) const;
  void clear_placeholders() const;
  void make_placeholders() const;

  const plan::Plan& plan_;
  sys::Fd lock_;  // Shared by the runs that have placeholders.
  std::list<Loose> loose_;
  std::map<sys::Path, std::optional<std::string>> texts_;  // At the start, of the imports that are no folders.
  int64_t refreshed_ = 0;
  ipc::Readers readers_ = ipc::Readers::confined();
};

}  // namespace hutch::settings
