#include "sys/format.h"

namespace hutch::sys {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace hutch::sys
