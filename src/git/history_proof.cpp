#include "git/history_proof.h"

#include <map>

namespace hutch::git {

bool proves_descent(std::string_view evidence, const std::string& tip, const std::string& ancestor,
                    const Hasher& hash) {
  std::map<std::string, std::string_view> commits;
  while (!evidence.empty()) {
    const size_t end = evidence.substr(0, 128).find('\n');
    const Strings words = sys::split(evidence.substr(0, end == std::string_view::npos ? 0 : end), ' ');
    const auto size = words.size() == 3 && words[1] == "commit" ? sys::parse_number<size_t>(words[2]) : std::nullopt;
    if (!size || *size >= evidence.size() - end - 1) break;
    const std::string_view body = evidence.substr(end + 1, *size);
    commits[hash((sys::format("commit {}", *size) + '\0').append(body), tip.size())] = body;
    evidence.remove_prefix(end + *size + 2);
  }
  // As git reads them: the lines right after the tree's, and no others.
  constexpr std::string_view parent = "parent ";
  for (Strings pending{tip}; !pending.empty();) {
    if (pending.back() == ancestor) return true;
    const auto commit = commits.extract(pending.back());
    pending.pop_back();
    std::string_view rest = commit ? commit.mapped() : "";
    if (!rest.starts_with("tree ") || rest.find('\n') != 5 + tip.size()) continue;
    for (rest.remove_prefix(6 + tip.size()); rest.starts_with(parent) && rest.find('\n') == parent.size() + tip.size();
         rest.remove_prefix(parent.size() + tip.size() + 1))
      pending.emplace_back(rest.substr(parent.size(), tip.size()));
  }
  return false;
}

}  // namespace hutch::git
