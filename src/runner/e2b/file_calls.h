#pragma once

#include "runner/e2b/sandboxes.h"

namespace hutch::runner::e2b {

struct OpenedFile {
  ipc::FileEntry entry;
  sys::Fd file;
};
// For a `read` or `write`. The sandbox opens it, with its own view and rights.
OpenedFile open_inside(const Agent& agent, const ipc::FileCall& wanted, const http::Stream& peer);
OpenedFile open_inside(const Agent& agent, const ipc::FileCall& wanted, const std::function<bool()>& is_given_up);
// What E2B's protocol makes of an errno.
ApiError file_error(int code, const std::string& message);

// The service filesystem.Filesystem.
std::optional<Reply> answer_file_call(const Inside& sandbox, const std::string& method, Call& call);

}  // namespace hutch::runner::e2b
