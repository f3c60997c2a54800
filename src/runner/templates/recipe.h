#pragma once

#include "runner/api/fields.h"

namespace hutch::runner::templates {

struct Instruction {
  enum class Kind : uint8_t { run, copy, env, workdir, user };

  // For the log. It leaves out the values of variables.
  [[nodiscard]] std::string summary() const;

  Kind kind = Kind::run;
  Strings
      arguments;  // With all that are optional: RUN has a command and a user; COPY a source, target, owner and mode.
  std::string files_hash;
  bool is_forced = false;
};

// What a build is to do.
struct Recipe {
  // Throws a 4xx or a 501 for all that can be told without running it.
  static Recipe parse(const Fields& body);

  std::string image;  // One of these two is empty.
  std::string parent;
  std::vector<Instruction> steps;
  std::string start_command;
  std::string ready_command;
  bool is_forced = false;
};

}  // namespace hutch::runner::templates
