#pragma once

#include <stdexcept>
#include <string>

namespace hutch::runner {

// A request that is refused, with the HTTP status and the stable code that say why.
struct ApiError : std::runtime_error {
  ApiError(unsigned http_status, const char* error_code, const std::string& message)
      : std::runtime_error(message), status(http_status), code(error_code) {}

  unsigned status;
  const char* code;
};

}  // namespace hutch::runner
