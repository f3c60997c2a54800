// libFuzzer's entry. HUTCH_FUZZ_TARGET names the parser.

#include <cstdint>

#include "sys/process.h"
#include "targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto target = hutch::fuzz::targets().at(hutch::sys::get_env("HUTCH_FUZZ_TARGET").value());
  target(std::string(data, data + size));
  return 0;
}
