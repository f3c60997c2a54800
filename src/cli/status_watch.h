#pragma once

namespace hutch::cli {

// `hutch status --watch`. Returns hutch's exit status.
int watch_status();

}  // namespace hutch::cli
