#pragma once

#include "images/shared_layers.h"
#include "plan/plan.h"

namespace hutch::images {

// A draft's own container store, and its own layers over images. The caller must be able to read files of any owner.
class Stack {
 public:
  Stack(sys::Path state_directory, const std::string& project, std::string draft);

  [[nodiscard]] bool exists() const { return sys::try_lstat(directory).has_value(); }
  [[nodiscard]] bool includes(const plan::DraftedState& part) const { return part.own.is_within(directory); }
  // What the draft has made of them, in words. Empty if they are as it got them.
  [[nodiscard]] std::string own_work() const;

  // Readies a part for a run. One that the draft lacks starts from the project's. Returns what to tell the user.
  [[nodiscard]] Strings provide(const plan::DraftedState& part) const;
  // Throws if the draft is live, and keeps writing to them.
  void copy_to(const std::string& other_draft, bool is_live) const;
  [[noreturn]] void refuse_copy(const std::string& busy) const;
  // After the draft has gone: removes the shared layers that only it needed.
  void release() const;

  sys::Path directory;
  sys::Path project_containers;  // With the shared layers.
  sys::Path project_roots;

 private:
  [[nodiscard]] Strings start_store(const sys::Path& from) const;
  [[nodiscard]] Strings start_root(const sys::Path& from, const sys::Path& own) const;
  void hold_layers(const std::string& draft, const SharedLayers& shared) const;

  sys::Path state_directory_;
  std::string draft_;
};

}  // namespace hutch::images
