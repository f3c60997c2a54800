#pragma once

#include "cli/arguments.h"

// `grant --save` and `revoke --save`. Each also changes a live sandbox, as far as that can be done.
namespace hutch::cli {

void grant_and_save(const Arguments& arguments);
void revoke_saved(const Arguments& arguments);

}  // namespace hutch::cli
