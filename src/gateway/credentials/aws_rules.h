#pragma once

#include "gateway/credentials/aws_signature.h"
#include "plan/relay.h"

namespace hutch::gateway {

// A route doesn't say what a request asks of AWS: a header, a parameter or the body may. Returns why the relay must
// not sign it, or nothing. S3's bodies are not judged.
std::optional<std::string> judge_for_aws(const AwsRequest& request, std::string_view body, const plan::Relay& relay);

}  // namespace hutch::gateway
