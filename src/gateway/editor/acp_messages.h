#pragma once

#include <functional>
#include <set>

#include "gateway/editor/json_rpc.h"
#include "plan/editor.h"

namespace hutch::gateway {

// What may pass between an editor and an agent in the Agent Client Protocol. The agent gets none of the editor's
// services, so it uses its own tools inside.
class AcpFilter {
 public:
  // Returns what takes an MCP server's place, or nothing. Both are JSON.
  using PassServer = std::function<std::string(const std::string&)>;

  using FollowLinks = std::function<std::string(const std::string&)>;

  AcpFilter(plan::EditorScope scope, PassServer pass_server, FollowLinks follow_links)
      : scope_(std::move(scope)), pass_server_(std::move(pass_server)), follow_links_(std::move(follow_links)) {}

  Passage from_editor(std::string line);
  Passage from_agent(std::string_view line);

 private:
  [[nodiscard]] bool shows(const std::string& path) const {
    return scope_.shows(path) && scope_.shows(follow_links_(path));
  }
  void link_attachments(json::value& prompt) const;
  void pass_servers(json::value& servers) const;
  void disarm(json::value& value) const;
  [[nodiscard]] bool points_outside(const json::value& item) const;

  plan::EditorScope scope_;
  PassServer pass_server_;
  FollowLinks follow_links_;
  std::multiset<std::string> awaited_;  // The ids of the editor's open requests.
};

}  // namespace hutch::gateway
