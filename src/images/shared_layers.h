#pragma once

#include "sys/files.h"
#include "sys/path.h"

namespace hutch::images {

// What a project and its drafts share, and none of them can write: layers of containers' images, and copies of what
// root has changed. Whoever has this object has them to itself, and no run starts to use the project's store.
class SharedLayers {
 public:
  explicit SharedLayers(sys::Path containers);

  // Those that have a stack, as of the last collection.
  [[nodiscard]] Strings drafts() const;
  void admit(const std::string& draft) const;
  // Keeps one for as long as the draft has a stack.
  void hold(const std::string& draft, const std::string& name) const;
  // Removes those that nobody needs.
  void collect(const sys::Path& state_directory) const;

  sys::Path directory;
  sys::Path layers;
  sys::Path roots;

 private:
  sys::Path holders_;
  sys::Fd turn_;
};

}  // namespace hutch::images
