#pragma once

#include <linux/filter.h>

#include <span>

namespace hutch::sys {

using Filter = std::span<const sock_filter>;

// Compiled at build time from src/filters.
Filter standard_filter();
Filter nested_filter();
Filter fixed_affinity_filter();
Filter gateway_filter();

void load_filter(Filter filter);

}  // namespace hutch::sys
