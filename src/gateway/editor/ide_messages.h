#pragma once

#include <functional>
#include <map>
#include <set>

#include "gateway/editor/json_rpc.h"

namespace hutch::gateway {

// What may pass between Claude Code and an editor's extension: selections, diagnostics and diffs of the project's
// files.
class IdeFilter {
 public:
  // The host's own spelling of a file that may be spoken of, or changed. Empty if it may not.
  using JudgePath = std::function<std::string(const std::string& path, bool writes)>;

  explicit IdeFilter(JudgePath judge_path) : judge_path_(std::move(judge_path)) {}

  Passage from_agent(std::string_view text);
  Passage from_editor(std::string_view text);

 private:
  enum class Asked : uint8_t { other, tools, diagnostics, selection };

  // Leaves only the arguments that are known, and returns why not if the call can't pass.
  std::string judge_call(json::object& parameters);
  [[nodiscard]] bool may_show(const json::value& item) const;
  void filter_result(Asked asked, json::object& result) const;

  JudgePath judge_path_;
  std::map<std::string, Asked> awaited_;
  std::set<std::string> own_tabs_;
};

}  // namespace hutch::gateway
