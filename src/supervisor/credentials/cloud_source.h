#pragma once

#include "ipc/channel.h"

namespace hutch::supervisor {

// The user's credentials for a cloud, as one line of JSON. A command ends if `asker` hangs up.
std::string fetch_cloud_credentials(const plan::Secret& secret, const ipc::AnswerChannel& asker);

}  // namespace hutch::supervisor
