#pragma once

#include "plan/editor.h"

namespace hutch::supervisor {

// The host's own spelling of a file that the editor may speak of or, if it `writes`, offer to change. Empty if it may
// not.
std::string path_for_ide(const plan::Ide& ide, const std::string& path, bool writes);

}  // namespace hutch::supervisor
