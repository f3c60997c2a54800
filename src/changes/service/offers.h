#pragma once

#include "ipc/engine_messages.h"

namespace hutch::changes {

ipc::Outcome offer_files(const ipc::OfferFiles& request, const sys::Path& state_directory);

}  // namespace hutch::changes
