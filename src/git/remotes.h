#pragma once

#include "git/config.h"

namespace hutch::git {

struct Url {
  bool uses_ssh = false;
  std::string user;
  bool has_password = false;
  std::string host;
  uint16_t port = 0;  // 0 if it names none.
  std::string path;
  std::string ssh_path;  // What git asks an ssh server for, which may have spaces.
};

// Nothing unless it is an https or ssh URL, in git's long or short form, whose parts are safe in a command.
std::optional<Url> parse_url(std::string_view text);

std::string without_escapes(std::string_view text);

// One place that git fetches from, or pushes to.
struct Remote {
  std::string name;
  std::string spelled;  // As it is in the config.
  std::string url;      // After insteadOf.
  bool is_for_push = false;
  bool has_push_rule = false;  // It was pushInsteadOf that made the URL.
  std::string url_with_login;  // For whoever takes the login out of the other two.
};

// Submodules count as remotes to fetch from.
std::vector<Remote> remotes_in(const std::vector<Config::Item>& items);

}  // namespace hutch::git
