#pragma once

#include "sys/error.h"

namespace hutch::ipc {

// An error on its way to another process.
struct Failure {
  static Failure of(const sys::Error& error) { return {error.what(), error.code(), error.fault()}; }
  [[nodiscard]] sys::Error error() const { return sys::Error(message, code, fault); }

  std::string message;
  int code = 0;
  sys::Fault fault = sys::Fault::other;

  void fields(auto& each) { each(message, code, fault); }
};
struct Warning {
  std::string text;
  void fields(auto& each) { each(text); }
};

}  // namespace hutch::ipc
