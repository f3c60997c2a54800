#pragma once

#include "runner/templates/builds.h"

namespace hutch::runner::templates {

// The routes of E2B's API under /templates.
class Routes {
 public:
  Routes(e2b::Sandboxes& sandboxes, e2b::Snapshots& snapshots, e2b::Peers& peers);

  // `path` is what follows /templates. Nothing for a route that is not served.
  std::optional<Reply> answer(const Strings& path, const Request& request);
  // An upload has a signature in place of the key, and a body of any size.
  http::Server::Options with_uploads(const http::Server::Options& others);
  [[nodiscard]] bool has_build(const std::string& id) const { return !builds_.progress(id).empty(); }

  Catalog catalog;

 private:
  Reply at_home(const Reference& reference, const Request& request, const std::function<Reply()>& here) const;
  Reply order_build(const Request& request);
  std::optional<Reply> answer_for_build(const Strings& path, const Request& request);
  [[nodiscard]] Reply find_alias(const std::string& name, const Request& request);
  [[nodiscard]] Reply list() const;
  [[nodiscard]] Reply describe(const Reference& reference, bool only_tags) const;
  Reply change_tags(const Request& request);
  Reply remove(const std::string& name, const Request& request);

  const Service& service_;
  e2b::Snapshots& snapshots_;
  e2b::Peers& peers_;
  Uploads uploads_;
  Builds builds_;
};

}  // namespace hutch::runner::templates
