#include "gateway/credentials/github_rules.h"

#include <algorithm>

#include "gateway/credentials/github_search.h"
#include "gateway/credentials/json_text.h"
#include "sys/error.h"

// GitHub's graph leads from any repository to all that the user can see. So each field that has fields of its own
// must be listed here, and a name that is not listed is refused.
namespace hutch::gateway {
namespace {

using graphql::Selected;

enum class Region : uint8_t { query, mutation, inside, border };

// Whatever type they are asked of, these stay within its repository.
bool stays_inside(std::string_view field) {
  // clang-format off
  return sys::is_one_of(field, {
      "nodes", "edges", "node", "pageInfo", "pullRequest", "pullRequests", "issue", "issues", "issueOrPullRequest",
      "comments", "commentEdge", "reviews", "latestReviews", "reviewRequests", "reviewThreads", "commits", "commit",
      "statusCheckRollup", "contexts", "checkRunCountsByState", "statusContextCountsByState", "checkSuite",
      "workflowRun", "workflow", "files", "labels", "label", "milestone", "milestones", "reactionGroups",
      "defaultBranchRef", "baseRef", "ref", "refs", "target", "object", "history", "tree", "entries", "mergeCommit",
      "potentialMergeCommit", "autoMergeRequest", "authors", "branchProtectionRule", "release", "releases",
      "latestRelease", "releaseAssets", "issueTemplates", "pullRequestTemplates", "primaryLanguage", "languages",
      "licenseInfo", "codeOfConduct", "contactLinks", "fundingLinks", "repositoryTopics", "issueType",
      "subIssuesSummary", "replyTo", "pullRequestReview", "originalCommit", "latestOpinionatedReviews", "reactions"});
  // clang-format on
}

// These lead to people, projects and other repositories.
bool crosses_border(std::string_view field) {
  // clang-format off
  return sys::is_one_of(field, {
      "author", "owner", "user", "users", "assignees", "assignedActors", "assignableUsers", "mentionableUsers",
      "requestedReviewer", "organization", "mergedBy", "enabledBy", "editor", "repository", "parent",
      "templateRepository", "headRepository", "headRepositoryOwner", "headRef", "closingIssuesReferences",
      "closedByPullRequestsReferences", "subIssues", "blockedBy", "blocking", "projectCards", "projectItems",
      "watchers", "stargazers", "topic", "resolvedBy"});
  // clang-format on
}

// Of what is across the border, only what a link to it would show.
bool is_label(std::string_view field) {
  // clang-format off
  return sys::is_one_of(field, {
      "__typename", "id", "databaseId", "login", "name", "slug", "nameWithOwner", "url", "resourcePath", "number",
      "title", "state", "description", "totalCount", "hasNextPage", "endCursor", "optionId", "isPrivate",
      "viewerPermission", "hasIssuesEnabled", "hasWikiEnabled", "mergeCommitAllowed", "rebaseMergeAllowed",
      "squashMergeAllowed", "sshUrl", "createdAt", "nodes", "pageInfo", "owner", "organization", "repository",
      "parent", "defaultBranchRef", "project", "column", "fieldValueByName"});
  // clang-format on
}

class GitHubJudge {
 public:
  GitHubJudge(const graphql::ParsedQuery& document, const Strings& repositories)
      : document_(document), repositories_(repositories) {}

  void judge(const std::vector<Selected>& selections, Region region, size_t depth) {
    constexpr size_t most_visits = 50'000;
    if (depth > 2 * graphql::max_depth) throw sys::Error("the GraphQL document's fragments nest too deeply");
    for (const auto& selection : selections) {
      if (++visits_ > most_visits) throw sys::Error("the GraphQL document asks for too many fields");
      if (selection.kind == Selected::Kind::spread) {
        const auto fragment = document_.fragments.find(selection.name);
        if (fragment == document_.fragments.end()) throw sys::Error("the GraphQL document lacks a fragment");
        judge(fragment->second, region, depth + 1);
      } else if (selection.kind == Selected::Kind::inline_fragment) {
        judge(selection.selections, region, depth + 1);
      } else if (region != Region::query || !selection.name.starts_with("__")) {  // Those describe the schema.
        judge(selection.selections, region_within(selection, region), depth + 1);
      }
    }
  }

  Strings ids;

 private:
  [[noreturn]] static void refuse(const Selected& field, std::string_view why) {
    throw sys::Error(sys::format("GraphQL's {} {}", field.name.substr(0, 80), why));
  }

  Region region_within(const Selected& field, Region region) {
    const std::string& name = field.name;
    if (region == Region::query) return start_of_query(field);
    if (region == Region::mutation) return start_of_mutation(field);
    if (region == Region::border) {
      if (is_label(name) && (field.arguments.empty() || name == "fieldValueByName")) return Region::border;
    } else if (field.selections.empty() ? !sys::lowercase(name).ends_with("token") : stays_inside(name)) {
      return Region::inside;
    } else if (crosses_border(name)) {
      return Region::border;
    }
    refuse(field, "could lead out of the project's repository");
  }

  Region start_of_query(const Selected& field) {
    const auto& arguments = field.arguments;
    if (field.name == "viewer") return Region::border;
    if (field.name == "node") {
      need_id(field, text_at(arguments, "id"));
    } else if (field.name == "repository") {
      const std::string named = text_at(arguments, "owner") + "/" + text_at(arguments, "name");
      if (!sys::contains(repositories_, sys::lowercase(named)))
        refuse(field, named.substr(0, 200) + " is not the project's");
    } else if (field.name == "search") {
      judge_github_search(text_at(arguments, "query"), repositories_);
    } else if (field.name != "rateLimit") {
      refuse(field, "is not about the project's repository");
    }
    return Region::inside;
  }

  Region start_of_mutation(const Selected& field) {
    const json::object input = object_at(field.arguments, "input");
    if (field.name == "createPullRequest") {
      need_id(field, text_at(input, "repositoryId"));
      if (input.contains("headRepositoryId")) need_id(field, text_at(input, "headRepositoryId"));
    } else if (field.name == "addComment") {
      need_id(field, text_at(input, "subjectId"));
    } else if (field.name == "addPullRequestReview") {
      if (text_at(input, "event") != "COMMENT") refuse(field, only_commenting_reviews);
      need_id(field, text_at(input, "pullRequestId"));
    } else {
      refuse(field, "is refused: a sandbox can only open pull requests and add comments");
    }
    return Region::inside;
  }

  void need_id(const Selected& field, const std::string& id) {
    constexpr size_t most_ids = 10;
    if (id.empty()) refuse(field, "must name its node plainly");
    if (!sys::contains(ids, id)) ids.push_back(id);
    if (ids.size() > most_ids) refuse(field, "starts from too many nodes");
  }

  const graphql::ParsedQuery& document_;
  const Strings& repositories_;
  size_t visits_ = 0;
};

}  // namespace

Strings judge_github_document(const graphql::ParsedQuery& document, const Strings& repositories) {
  GitHubJudge judge(document, repositories);
  for (const auto& operation : document.operations)
    judge.judge(operation.selections, operation.name == "query" ? Region::query : Region::mutation, 0);
  return std::move(judge.ids);
}

}  // namespace hutch::gateway
