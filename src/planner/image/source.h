#pragma once

#include "planner/site.h"

namespace hutch::planner {

// What --image names.
struct ImageSource {
  enum class Kind : uint8_t { directory, oci_archive, docker_archive, reference };

  // The digest under which it is stored, unless that is still to be done. An archive that has changed is.
  [[nodiscard]] std::optional<std::string> stored_digest(const Site& site) const;
  // Its file in the store's `names`, which holds the digest, and on a second line `version`.
  [[nodiscard]] Path record(const Site& site) const;

  Kind kind = Kind::reference;
  std::string name;  // With a path made absolute.
  Path path;         // Unless it is a reference.
  std::string version;
  std::vector<plan::Variable> variables;  // Of a devcontainer.json, as are the keys that hutch ignores.
  Strings ignored;
  Origin origin;
};

ImageSource find_image_source(const config::Asked<std::string>& asked, const Site& site);

}  // namespace hutch::planner
