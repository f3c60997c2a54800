#pragma once

#include "plan/image_pin.h"
#include "planner/site.h"

namespace hutch::planner {

// What --image names.
struct ImageSource {
  enum class Kind : uint8_t { directory, oci_archive, docker_archive, reference };

  // The digest that it stood for when it was last stored. Nothing for an archive that has changed since.
  [[nodiscard]] std::optional<std::string> recorded_digest(const Site& site) const;
  // That or the pinned one, if the store has it.
  [[nodiscard]] std::optional<std::string> stored_digest(const Site& site) const;

  Kind kind = Kind::reference;
  std::string name;  // With a path made absolute.
  Path path;         // Unless it is a reference.
  std::string version;
  std::vector<plan::Variable> variables;  // Of a devcontainer.json, as are the keys that hutch ignores.
  Strings ignored;
  Origin origin;
  std::optional<plan::ImagePin> pin;  // It overrules what the name means now.
};

ImageSource find_image_source(const config::Asked<std::string>& asked, const Site& site);

// An MCP server's state is only a cache, so it follows the name.
inline bool pins_its_image(const Policy& policy) { return !policy.own_state.empty() && !policy.role; }

// The same for a policy that has an image, with the pin of its state.
ImageSource find_image_of_run(const Policy& policy, const Site& site);

}  // namespace hutch::planner
