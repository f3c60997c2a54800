#pragma once

#include "gateway/credentials/json_text.h"

namespace hutch::gateway {

constexpr std::string_view google_token_host = "oauth2.googleapis.com";

// The form that asks Google for an access token, from a file of application default credentials that holds a user's
// login or a service account's key. Throws if the key is not valid.
std::string google_token_request(const json::object& credentials, int64_t now);

}  // namespace hutch::gateway
