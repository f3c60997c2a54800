#pragma once

#include "gateway/credentials/graphql.h"

namespace hutch::gateway {

// Throws, with the reason, unless a document only reads `repositories`, or opens pull requests and comments there.
// Returns the ids of the nodes that it starts from, which must be shown to be theirs.
Strings judge_github_document(const graphql::ParsedQuery& document, const Strings& repositories);

}  // namespace hutch::gateway
