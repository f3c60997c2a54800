#pragma once

#include <map>

#include "sys/text.h"

namespace hutch::planner {

using AwsProfile = std::map<std::string, std::string>;

// The settings of one profile, from the text of AWS's `config` or `credentials` file. Nested settings are left out.
AwsProfile read_aws_profile(std::string_view text, std::string_view name);

}  // namespace hutch::planner
