#pragma once

#include "gateway/credentials/graphql.h"

namespace hutch::gateway {

constexpr std::string_view only_commenting_reviews =
    "must have the event COMMENT: a sandbox can't approve or request changes; use gh pr review --comment";

// Throws, with the reason, unless a document only reads `repositories`, or opens pull requests and comments there.
// Returns the ids of the nodes that it starts from, which must be shown to be theirs.
Strings judge_github_document(const graphql::ParsedQuery& document, const Strings& repositories);

}  // namespace hutch::gateway
