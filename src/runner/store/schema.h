#pragma once

#include "runner/store/database.h"

namespace hutch::runner {

// Makes the tables of a new store, migrates an older one, and refuses one that a newer hutch wrote.
void prepare_schema(Database& database, const std::string& path);

}  // namespace hutch::runner
