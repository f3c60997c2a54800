#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace hutch::config {

// Everything that a flag or a profile can set.
enum class Key : uint8_t {
  none,  // An option of one command, which is no part of a policy.
  profile,
  project,
  repo,
  project_mode,
  draft,
  undo,
  no_undo,
  undo_size,
  undo_keep,
  view,
  ro,
  rw,
  state,
  program,
  import,
  import_from,
  import_keys,
  defaults,
  hide,
  mask,
  protect,
  hold,
  unhide,
  unprotect,
  socket,
  socket_at,
  device,
  generate,
  scratch,
  conversations,
  no_conversations,
  hold_settings,
  protect_git,
  git_fetch,
  git_push,
  git_sign,
  ssh_key,
  env_pass,
  env_set,
  allow,
  deny,
  allow_address,
  host_port,
  publish,
  packages,
  packages_before,
  callback_port,
  quiet_host,
  stub_range,
  host_network,
  net_log,
  timeout,
  memory,
  pids,
  cpus,
  tmp_size,
  nested,
  prefer_nested,
  inner_bwrap,
  clipboard,
  paste,
  ide,
  acp,
  acp_args,
  containers,
  image,
  images_size,
  root,
  gpu,
  exec_wrapper,
  exec_killer,
  name,
  report,
  ask,
  no_ask,
  ask_key,
  ask_timeout,
  learn,
  forbid,
  tools,  // These two are only for an MCP server.
  inside,
};

// One setting, under its flag and its profile key. This table drives parsing, help and completion.
struct Option {
  enum class Type : uint8_t { list, scalar, boolean, table };

  Key key;
  std::string_view flag;         // Empty if only a profile can set it.
  std::string_view profile_key;  // Empty if only a flag can.
  Type type;
  std::string_view value_name;
  std::string_view help;
  char letter = 0;
};

std::span<const Option> policy_options();
const Option& option_for(Key key);

}  // namespace hutch::config
