#pragma once

#include <sys/stat.h>

#include <string>
#include <unordered_map>
#include <vector>

namespace hutch::policy {

struct Link {
  std::string path;
  std::string target;
};

struct Resolved {
  std::string path;         // Free of links, as far as it exists.
  std::vector<Link> links;  // Those that were followed to get there.
  mode_t mode = 0;
  int error = 0;
  bool locked_out = false;  // Behind a directory that the caller, and so the command, could unlock.

  [[nodiscard]] bool exists() const { return error == 0; }
};

// Resolves host paths one component at a time, to learn which links they rely on.
class Resolver {
 public:
  Resolved resolve(const std::string& path);

 private:
  struct Node {
    mode_t mode = 0;
    uid_t owner = 0;
    int error = 0;
    std::string target;
  };

  const Node& inspect(const std::string& path);

  std::unordered_map<std::string, Node> seen_;
};

}  // namespace hutch::policy
