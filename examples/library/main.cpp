// Runs two commands in one sandbox, with the current directory as its project.

#include <hutch/hutch.h>

#include <iostream>

int main() try {
  const hutch::Host host;
  hutch::Sandbox sandbox = host.create({.profiles = {"workspace"}, .options = {"--timeout", "1m"}});
  const hutch::Result written = sandbox.run({.arguments = {"tee", "/tmp/note"}}, {.input = "hello from inside\n"});
  std::cout << sandbox.run({.arguments = {"cat", "/tmp/note"}}).output;
  std::cout << "teardown verified: " << std::boolalpha << sandbox.stop().teardown_verified << '\n';
  return written.exit.code;
} catch (const hutch::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
