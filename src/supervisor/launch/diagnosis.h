#pragma once

#include <functional>
#include <optional>

#include "sys/error.h"

namespace hutch::supervisor {

struct Diagnosis {
  std::string cause;
  std::string remedy;
};

// Returns a host file's content, or an empty string. Tests describe other hosts with it.
using HostReader = std::function<std::string(const std::string& path)>;
std::string read_host_file(const std::string& path);

// Why a step of the launch fails on this host, if the cause is a known one.
std::optional<Diagnosis> diagnose(const sys::Error& error, const HostReader& read = read_host_file);
sys::Error with_diagnosis(const sys::Error& error);

}  // namespace hutch::supervisor
