#pragma once

#include <array>
#include <cerrno>
#include <chrono>
#include <optional>

#include "rules/host_rules.h"
#include "sys/path.h"
#include "sys/text.h"

// What can be added to a sandbox while it runs, and asked for from inside it.
namespace hutch::plan {

struct Grant {
  enum class Kind : uint8_t {
    allow,
    allow_address,
    host_port,
    publish,
    ro,
    rw,
    unhide,
    git_fetch,
    git_push,
    packages,
    open
  };
  static constexpr auto flags =
      std::to_array<std::string_view>({"allow", "allow-address", "host-port", "publish", "ro", "rw", "unhide",
                                       "git-fetch", "git-push", "packages", "open"});

  // Nothing unless `flag`, without its dashes, is one of those.
  static std::optional<Grant> of_any(std::string_view flag, std::string value);
  // The same for what the command or a program may ask for, which is never the user's credentials.
  static std::optional<Grant> of(std::string_view flag, std::string value);
  // The one that would end a refusal, if any would.
  static std::optional<Grant> against(const rules::Refusal& refusal);

  [[nodiscard]] bool is_path() const { return kind == Kind::ro || kind == Kind::rw || kind == Kind::unhide; }
  [[nodiscard]] bool is_for_git() const { return kind == Kind::git_fetch || kind == Kind::git_push; }
  [[nodiscard]] bool lends() const { return is_for_git() || kind == Kind::packages; }
  // It is a link to open once, and so changes no plan.
  [[nodiscard]] bool is_link() const { return kind == Kind::open; }
  [[nodiscard]] std::string_view flag() const { return flags.at(static_cast<size_t>(kind)); }

  auto operator<=>(const Grant&) const = default;
  void fields(auto& each) { each(kind, value, server); }

  Kind kind = Kind::allow;
  std::string value;
  std::string server;  // If set, it is for that MCP server.
};

using Grants = std::vector<Grant>;

// A port of the sandbox's on the host's loopback address.
struct Published {
  uint16_t inside = 0;
  uint16_t host = 0;

  [[nodiscard]] Grant grant() const;
  [[nodiscard]] std::string text() const;  // For people.
  auto operator<=>(const Published&) const = default;
};

// The code of a refusal that only a running sandbox gets.
constexpr int needs_new_run = ERESTART;

// As options that are safe to paste. All must be for the same sandbox.
std::string text_of(const Grants& grants);

// One change to a live sandbox.
struct Granted {
  Grant grant;
  std::string time;
  bool revoked = false;
  void fields(auto& each) { each(grant, time, revoked); }
};

// What waits for the user's answer.
struct Request {
  uint32_t id = 0;
  Grants grants;
  bool is_connection = false;  // Or else the command ran `hutch request`, and `reason` is its own words.
  std::string reason;
  Strings cautions;       // hutch's own.
  bool is_offer = false;  // hutch's own idea, which `reason` explains. Nothing waits for it.
  void fields(auto& each) { each(id, grants, is_connection, reason, cautions, is_offer); }
};

// The answer of `hutch why`.
struct Explanation {
  bool reachable = false;
  std::string subject;
  std::string verdict;
  std::string rule;
  std::string source;
  std::string fix;            // Options for the next run.
  bool is_grantable = false;  // `hutch grant` takes them too.
  void fields(auto& each) { each(reachable, subject, verdict, rule, source, fix, is_grantable); }
};

// How the user is asked.
struct Asking {
  static constexpr std::chrono::milliseconds longest_wait = std::chrono::minutes(2);
  // Inside.
  static constexpr std::string_view folder = "/run/hutch/ask";
  static constexpr std::string_view socket = "socket";
  static constexpr std::string_view programs = "/run/hutch/bin";

  bool is_on = false;
  char key = ']';  // With Ctrl.
  std::chrono::milliseconds wait = longest_wait;
};

// Inside.
constexpr std::string_view limits_file = "/run/hutch/limits.md";
// Under this name, hutch-bwrap works without namespaces. The file lists the names that it may leave writable.
constexpr std::string_view inner_bwrap = "/run/hutch/bwrap/bwrap";
constexpr std::string_view inner_bwrap_waivers = "/run/hutch/bwrap/waived";

}  // namespace hutch::plan
