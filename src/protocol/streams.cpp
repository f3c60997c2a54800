#include "protocol/streams.h"

#include "sys/error.h"
#include "sys/files.h"

namespace hutch::protocol {

void check_streams(const std::array<int, 3>& streams) {
  constexpr std::array names{"input", "output", "error"};
  for (size_t i = 0; i < streams.size(); ++i) {
    if (S_ISDIR(sys::stat_of(streams.at(i)).st_mode)) {
      throw sys::Error(std::string("standard ") + names.at(i) +
                       " is a directory, which would lead out of the sandbox; redirect it to a file or /dev/null");
    }
  }
}

}  // namespace hutch::protocol
