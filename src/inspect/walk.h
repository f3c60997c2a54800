#pragma once

#include <functional>
#include <set>

#include "sys/text.h"

namespace hutch::inspect {

struct Walked {
  uint64_t entries = 0;
  Strings sockets;
  Strings fifos;
  Strings unlisted;  // Directories that can be entered but not listed.
  void fields(auto& each) { each(entries, sockets, fifos, unlisted); }
};

using Progress = std::function<void(uint64_t entries)>;

// Finds the sockets and FIFOs at and below `roots`, without entering any of `stops`. It opens only
// directories. Memory follows what it finds, not what it reads.
Walked walk(const Strings& roots, const std::set<std::string>& stops, const Progress& progress = {});

}  // namespace hutch::inspect
