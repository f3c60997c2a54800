#include "config/options.h"

#include <algorithm>
#include <array>

namespace hutch::config {

std::span<const Option> policy_options() {
  using enum Option::Type;
  // clang-format off
  static constexpr auto table_of_options = std::to_array<Option>({
    {Key::profile, "profile", "", list, "NAME|FILE", "apply a profile", 'p'},
    {Key::project, "project", "", scalar, "DIR", "the project; default: the current directory", 'C'},
    {Key::repo, "repo", "files.repo", boolean, "", "the project is the top of the enclosing repository"},
    {Key::project_mode, "project-mode", "files.project", scalar, "MODE", "rw, ro, draft or none"},
    {Key::draft, "draft", "", boolean, "", "keep changes to the project aside for review"},
    {Key::undo, "undo", "files.undo", boolean, "", "take a checkpoint first, for `hutch undo`"},
    {Key::no_undo, "no-undo", "", boolean, "", "take none"},
    {Key::undo_size, "undo-size", "files.undo_size", scalar, "SIZE", "the most that a project's checkpoints take; default: 5G"},
    {Key::undo_keep, "undo-keep", "files.undo_keep", scalar, "TIME", "how long a run's are kept; default: 14d"},
    {Key::view, "", "files.view", scalar},
    {Key::ro, "ro", "files.ro", list, "PATH", "grant a path, read-only"},
    {Key::rw, "rw", "files.rw", list, "PATH", "grant a path, writable"},
    {Key::state, "state", "files.state", list, "PATH", "a private directory that is kept between runs"},
    {Key::program, "program", "files.programs", list, "NAME", "grant a program on your PATH, and what it needs"},
    {Key::import, "import", "files.import", list, "PATH", "a private copy of your settings, less their secrets"},
    {Key::import_from, "", "files.import_from", table},
    {Key::import_keys, "", "files.import_keys", table},
    {Key::defaults, "", "files.defaults", table},
    {Key::hide, "hide", "files.hide", list, "PATH", "make a path unreadable and unwritable"},
    {Key::mask, "", "files.mask", list},
    {Key::protect, "protect", "files.protect", list, "PATH", "keep a path from being changed or replaced"},
      {Key::hold, "hold", "files.hold", list, "PATH", "keep changes to a path aside for review"},
      {Key::unhide, "unhide", "files.unhide", list, "PATH", "show a hidden file, or a file's secrets"},
    {Key::unprotect, "unprotect", "files.unprotect", list, "PATH", "lift a profile's protect or hold entry"},
    {Key::socket, "socket", "files.sockets", list, "PATH", "grant one host socket"},
    {Key::socket_at, "socket-at", "", list, "INSIDE=PATH", "grant one host socket at another path"},
    {Key::device, "device", "files.devices", list, "PATH", "grant one device node"},
    {Key::generate, "", "files.generate", table},
    {Key::scratch, "", "files.scratch", list},
    {Key::conversations, "", "files.conversations", list},
    {Key::no_conversations, "no-conversations", "files.no_conversations", boolean, "", "don't copy in the agent's conversations from the host"},
    {Key::hold_settings, "", "files.hold_settings", boolean},
    {Key::protect_git, "", "git.protect", boolean},
    {Key::git_fetch, "git-fetch", "git.fetch", boolean, "", "fetch the project's remotes with your credentials"},
    {Key::git_push, "git-push", "git.push", list, "PATTERN", "also push to the branches that match; with +, drop others' commits too"},
    {Key::git_sign, "git-sign", "git.sign", boolean, "", "sign commits with your key"},
    {Key::ssh_key, "ssh-key", "ssh.keys", list, "FILE", "log in to allowed hosts with one key of your ssh-agent"},
    {Key::env_pass, "env", "env.pass", list, "NAME[=VALUE]", "pass or set an environment variable"},
    {Key::env_set, "", "env.set", table},
    {Key::allow, "allow", "network.allow", list, "HOST[:PORT]", "allow a host; without a port, 80 and 443"},
    {Key::deny, "deny", "network.deny", list, "HOST[:PORT]", "deny a host, whatever allows it"},
    {Key::allow_address, "allow-address", "network.allow_addresses", list, "CIDR", "let allowed names resolve to a non-public range"},
    {Key::host_port, "host-port", "network.host_ports", list, "PORT", "reach the host's localhost:PORT"},
    {Key::publish, "publish", "network.publish", list, "[HOST_PORT:]PORT", "offer an inside port on the host's 127.0.0.1"},
    {Key::packages, "packages", "network.packages", boolean, "", "install from your tools' registries, read-only, with your logins"},
    {Key::packages_before, "packages-before", "network.packages_before", scalar, "TIME|DATE", "the same, but only versions older than 7d or 2025-06-01"},
    {Key::callback_port, "", "network.callback_ports", list},
    {Key::quiet_host, "", "network.quiet", list},
    {Key::stub_range, "", "network.stub_range", scalar},
    {Key::host_network, "host-network", "network.host", boolean, "", "share the host's network"},
    {Key::net_log, "net-log", "network.log", scalar, "FILE", "append a JSON line per connection"},
    {Key::timeout, "timeout", "limits.timeout", scalar, "TIME", "end the run after 90s, 10m, ..."},
    {Key::memory, "memory", "limits.memory", scalar, "SIZE", "limit memory to 512M, 4GiB, ..."},
    {Key::pids, "pids", "limits.pids", scalar, "N|none", "limit processes and threads"},
    {Key::cpus, "cpus", "limits.cpus", scalar, "N", "limit processor use"},
    {Key::tmp_size, "tmp-size", "limits.tmp_size", scalar, "SIZE|none", "limit each private directory, such as /tmp"},
    {Key::nested, "nested", "process.nested", boolean, "", "permit user namespaces inside"},
    {Key::prefer_nested, "", "process.prefer_nested", scalar},
    {Key::inner_bwrap, "", "process.inner_bwrap", list},
    {Key::clipboard, "clipboard", "process.clipboard", boolean, "", "let the command set the terminal's clipboard"},
    {Key::paste, "", "process.paste", scalar},
    {Key::ide, "", "process.ide", scalar},
    {Key::acp, "acp", "", boolean, "", "the command speaks the Agent Client Protocol with an editor; filter that"},
    {Key::acp_args, "", "acp_args", list},
    {Key::containers, "containers", "process.containers", boolean, "", "provide a private container engine"},
    {Key::image, "image", "image.source", scalar, "SOURCE", "the root: a reference, ./DIR, oci-archive:FILE or docker-archive:FILE"},
    {Key::root, "root", "process.root", boolean, "", "be root in the image, and keep what is installed"},
    {Key::gpu, "gpu", "process.gpu", boolean, "", "grant the GPUs"},
    {Key::exec_wrapper, "exec-wrapper", "", scalar, "FILE", "start every command through this program"},
    {Key::exec_killer, "exec-killer", "", scalar, "FILE", "cancel commands through this program"},
    {Key::name, "name", "", scalar, "NAME", "name the sandbox, or its draft"},
    {Key::report, "report", "", scalar, "FILE", "write a JSON report at the end"},
    {Key::ask, "ask", "ask", boolean, "", "hold other connections, and take requests, until you answer"},
      {Key::no_ask, "no-ask", "", boolean, "", "refuse them at once"},
      {Key::ask_key, "ask-key", "ask_key", scalar, "KEY", "the key that opens the prompt; default: ctrl-]"},
      {Key::ask_timeout, "ask-timeout", "ask_timeout", scalar, "TIME", "how long they wait; default and most: 2m"},
      {Key::learn, "learn", "", scalar, "FILE", "write a profile of what the command wanted and lacked"},
      {Key::forbid, "", "forbid", list},
      {Key::tools, "", "tools", list},
      {Key::inside, "", "inside", boolean},
  });
  // clang-format on
  return table_of_options;
}

const Option& option_for(Key key) { return *std::ranges::find(policy_options(), key, &Option::key); }

}  // namespace hutch::config
