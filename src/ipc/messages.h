#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include <variant>

#include "ipc/failure.h"
#include "ipc/file_calls.h"
#include "plan/plan.h"
#include "plan/report.h"
#include "sys/error.h"

// The messages between the processes of a sandbox. "With" lists the descriptors that travel with one.
namespace hutch::ipc {

// Between supervisor and init, which take turns during set-up. With: the network namespace, from whichever made it;
// then from init, the pid namespace, the mount namespace, the mount table, the view's root, and the folder of its
// copies.
struct Proceed {};

// Supervisor to an init that was started before there was a plan: its part of that.
struct Orders {
  plan::View view;
  plan::ProcessPlan process;
  plan::Limits limits;
  bool skips_host_mounts = false;
  void fields(auto& each) { each(view, process, limits, skips_host_mounts); }
};

// Before Orders, if the plan's seccomp filter is known already.
struct LoadFilter {
  plan::SyscallFilter filter = plan::SyscallFilter::standard;
};

// Init to supervisor, once it is confined. With: the listener of its traps, if it has one.

struct Ready {};

// Init's last words.
struct Ended {
  uint32_t killed = 0;
  bool timed_out = false;
  void fields(auto& each) { each(killed, timed_out); }
};

// To the supervisor, and from it to init.
struct Stop {
  uint32_t grace_ms = 0;
};

// Supervisor to init. With: a channel on which the gateway sends OpenSocket.
struct ServeSockets {};

// Gateway to init, and back with a TCP socket of the sandbox's network.
struct OpenSocket {
  int family = 0;
};

// Gateway to the broker. With: a channel for the answer, which is Done or Failure.
struct Errand {
  enum class Kind : uint8_t {
    // `index` is that of a relay.
    secret,
    read_login,
    lock_login,  // Done comes with the lock.
    store_login,
    // `index` is that of a remote.
    git_password,
    git_fetch,  // These two come with a socket for ssh's input and output.
    git_push,
    lfs_login,
    // `text` is "OLD NEW REF". Done has the commit that the push must keep, and comes with the evidence that it does.
    trace_push,
    note_push,
    // `index` is that of a registry. Done has a plan::RegistryLogin, in the encoding of messages.
    registry_login,
    // These have no index.
    sign,
    known_host,
    ide_token,
    open_agent,  // Done comes with the connection.
    ide_path,    // `text` is a path, and `index` is 1 if it is to be changed. Done has its real one, if it may be.
  };

  Kind kind = Kind::secret;
  uint32_t index = 0;
  std::string text;
  bool is_for_server = false;  // In place of a relay's, `index` is that of a remote MCP server.

  void fields(auto& each) { each(kind, index, text, is_for_server); }
};

struct Done {
  std::string text;
  std::string errors;
  int status = 0;

  void fields(auto& each) { each(text, errors, status); }
};

// Supervisor to gateway, before all else or for a live grant; and back, with the authority in each store.
struct Authority {
  Strings names;
  std::vector<plan::TrustStore> stores;
  bool is_for_registries = false;  // They may point to any host for a download, so it must be valid for all.

  void fields(auto& each) { each(names, stores, is_for_registries); }
};

// Supervisor to gateway, before a plan that lends more. With: the channel of a broker that knows that plan.
struct NewBroker {
  sys::Path ca_file;
  std::string authorities;  // The gateway can no longer read them itself.

  void fields(auto& each) { each(ca_file, authorities); }
};

// Supervisor to gateway, before the first plan. With: the listener of the ssh-agent inside.
struct AgentSocket {};

// Gateway to supervisor: while a login is being renewed, ending the gateway would lose it.
struct Renewing {
  bool is_under_way = false;

  void fields(auto& each) { each(is_under_way); }
};

// To `hutch-gateway mcp-filter`. With: the client, the server's session, and its input, output and errors.
struct FilterServer {
  std::string name;
  plan::ToolLimit tools;
  Strings secrets;

  void fields(auto& each) { each(name, tools, secrets); }
};

// To `hutch-gateway mcp-login`, which sends OpenPage, and then Done with the tokens. With: the browser's listener.
struct SignIn {
  std::string url;
  std::string client_id;
  std::string client_secret;
  std::string scope;
  std::string metadata_url;
  std::string redirect_url;
  std::string earlier_login;
  std::vector<rules::AddressRange> addresses;

  void fields(auto& each) {
    each(url, client_id, client_secret, scope, metadata_url, redirect_url, earlier_login, addresses);
  }
};

// `hutch-gateway acp-filter` first gets an EditorScope, with the command's three streams. It sends this for each of
// the editor's MCP servers, and gets back what takes its place.
struct PassServer {
  std::string json;

  void fields(auto& each) { each(json); }
};

// From that filter, and back with where the path leads on the host.
struct FollowLinks {
  std::string path;

  void fields(auto& each) { each(path); }
};

struct OpenPage {
  std::string url;

  void fields(auto& each) { each(url); }
};

struct TerminalRequest {
  uint8_t streams = 0;           // Bit N is set if descriptor N is the terminal.
  std::optional<termios> modes;  // If unset, the kernel's.
  winsize size{};
  void fields(auto& each) { each(streams, modes, size); }
};

// To the spawn channel; the first is the go-ahead. With: the session's channel, stdin, stdout, stderr, and `inherited`.
struct Spawn {
  Strings arguments;
  Strings environment;
  std::string directory;
  std::optional<TerminalRequest> terminal;
  bool is_main = false;        // The sandbox ends with it.
  bool contained = false;      // All its descendants end with it.
  std::vector<int> inherited;  // Further descriptors of the sender's, which keep their numbers.

  std::string user;             // NAME or UID, and perhaps :GROUP. Empty for the sandbox's usual one.
  bool takes_terminal = false;  // Its input is a terminal, which is to be its controlling one.
  void fields(auto& each) {
    each(arguments, environment, directory, terminal, is_main, contained, inherited, user, takes_terminal);
  }
};

// How the refusal of a Spawn or a FileCall starts, if its user is unknown.
constexpr std::string_view unknown_user = "the sandbox has no user named ";

// Init to a session. With: the terminal's master, if one was asked for.
struct Started {
  int pid = 0;
};
struct NotStarted {
  int status = 0;
  std::string message;
  void fields(auto& each) { each(status, message); }
};
struct Suspended {};
struct Exited {
  int wait_status = 0;
  bool was_stopping = false;  // The sandbox was being ended before the command did.
  bool is_timed_out = false;  // Because its time was up.
  void fields(auto& each) { each(wait_status, was_stopping, is_timed_out); }
};

// A session to init.
struct Signal {
  int number = 0;
};

// To the supervisor, which answers with Attached.
struct Attach {};

// With: the spawn channel.
struct Attached {
  std::string name;
  std::string project;
  Strings warnings;  // Of the launch, for whoever detaches it.

  // The rest is only for a program that embeds the sandbox.
  int init = 0;
  bool is_draft = false;
  bool has_undo = false;
  uint64_t memory = 0;  // The limits, or 0.
  double cpus = 0;
  sys::Paths own_places;  // On the host: where it can write.
  sys::Paths shared_places;
  sys::Paths root_layers;  // Of an image's root as the command sees it, top first. The last are the image's own.
  sys::Paths image_layers;
  sys::Paths mount_points;  // What covers that root.
  void fields(auto& each) {
    each(name, project, warnings, init, is_draft, has_undo, memory, cpus, own_places, shared_places, root_layers,
         image_layers, mount_points);
  }
};

// The supervisor's answer to Stop, after teardown.
struct Finished {
  plan::Report report;
  std::string json;
  void fields(auto& each) { each(report, json); }
};

// To the supervisor, which answers with Changed or Failure.
struct ChangeGrants {
  plan::Grants grants;
  bool revokes = false;
  bool saves = false;  // As the answer "always" does.
  void fields(auto& each) { each(grants, revokes, saves); }
};

// To the supervisor empty, and back full.
struct WhichProject {
  sys::Path project;
  void fields(auto& each) { each(project); }
};

// Likewise.
struct Refuse {
  uint32_t request = 0;
};

struct Changed {
  Strings notes;
  void fields(auto& each) { each(notes); }
};

// To a program that embeds the sandbox, at each new request.
struct NewRequest {};

// To the supervisor empty, and back full.
struct WaitingRequests {
  std::vector<plan::Request> waiting;
  void fields(auto& each) { each(waiting); }
};

// Likewise, for `hutch status`.
struct Standing {
  enum class Work : uint8_t { unknown, working, idle, in_dialog };
  Work work = Work::unknown;
  uint32_t turn_marks = 0;  // How often an agent's turn has begun or ended.
  std::vector<plan::Request> requests;
  void fields(auto& each) { each(work, turn_marks, requests); }
};

// To the supervisor, which answers with plan::Explanation or Failure.
struct Why {
  std::string subject;  // An absolute path, or HOST[:PORT].
  void fields(auto& each) { each(subject); }
};

// Gateway to supervisor, for each connection that it holds. A yes comes as a new NetworkPlan.
struct Question {
  plan::Denial denial;
  void fields(auto& each) { each(denial); }
};

struct Declined {
  plan::Grant grant;
  bool by_user = false;  // Or else too many requests wait.
  void fields(auto& each) { each(grant, by_user); }
};

// Supervisor to gateway, before the first plan. With: a raw socket that gets a copy of each connection's first packet.
struct Tripwire {};

// To the supervisor, which answers with the same or Failure. Without a label, it makes one up.
struct TakeCheckpoint {
  std::string label;

  void fields(auto& each) { each(label); }
};

constexpr size_t max_secret_bytes = 16384;

// To the supervisor, which answers with Changed; and from it to the gateway. With: a file that holds the secret.
struct SetSecret {
  std::string relay;
  void fields(auto& each) { each(relay); }
};

// To the supervisor, and back with a socket from which to dial the command's server on that port.
struct OpenPort {
  uint16_t port = 0;
  int family = 0;
  void fields(auto& each) { each(port, family); }
};

// From a new owner to the supervisor, and back. Any answer before it was for the last owner.
struct Resume {
  int64_t nonce = 0;
};

// To the supervisor, which answers with Changed or Failure. With: a stream that stands for the user's terminal, and a
// viewer's channel. On that channel it comes alone, for each new size.
struct ShowTerminal {
  winsize size{};
  bool takes_777 = false;  // Which of the two sequences for a notification the terminal knows.
  void fields(auto& each) { each(size, takes_777); }
};

// To a viewer, whose stream is then at its end. Warnings follow, until the channel closes.
struct Released {
  enum class Why : uint8_t { detached, taken, suspended, stalled, ended };
  Why why = Why::detached;
  std::string unwritten;
  bool awaits_reply = false;
  void fields(auto& each) { each(why, unwritten, awaits_reply); }
};

// To the spawn channel. With: a channel for the answer, which is Done once every process has stopped or goes on.
struct Freeze {
  bool is_on = false;
};

// Between the runner and its keeper. With: what is to be kept. Without any, the key is dropped.
struct Deposit {
  std::string key;
  std::string text;
  void fields(auto& each) { each(key, text); }
};

// Each channel carries only its own messages.

// Between the supervisor and init, and between init and the first process of the containers.
using InitMessage =
    std::variant<Failure, Warning, Proceed, Orders, LoadFilter, Ready, Ended, Stop, ServeSockets, NotStarted, Exited>;

// To init, from whoever may start commands.
using SpawnMessage = std::variant<Spawn, Freeze, FileCall>;

// About one command.
using SessionMessage = std::variant<Warning, Started, NotStarted, Suspended, Exited, Signal>;

// On the channel that comes with a Freeze, a FileCall or an Errand.
using AnswerMessage = std::variant<Failure, Done, FileEntries>;

using SocketMessage = std::variant<Failure, OpenSocket>;
using BrokerMessage = std::variant<Errand>;

// A NetworkPlan goes to the gateway, with: init's socket channel, the broker's channel, the listeners, and the log if
// there is one. A later one comes with its new listeners, and is answered with Ready.
using GatewayMessage =
    std::variant<Failure, Warning, Ready, plan::NetworkPlan, Authority, AgentSocket, Tripwire, SetSecret, Declined,
                 plan::Denial, Question, Renewing, plan::CredentialUse, plan::Pushed, plan::Traffic, NewBroker,
                 FilterServer, SignIn, OpenPage, Done, plan::EditorScope, PassServer, FollowLinks>;

// Between the supervisor and the user's commands, or a program that embeds the sandbox. Egress is answered with
// Changed.
using ControlMessage =
    std::variant<Failure, Attach, Attached, NotStarted, Stop, Finished, ChangeGrants, Refuse, Changed, NewRequest,
                 WaitingRequests, Why, plan::Explanation, TakeCheckpoint, SetSecret, OpenPort, Resume, plan::Egress,
                 plan::Denial, plan::Traffic, WhichProject, ShowTerminal, Standing>;

// Between the supervisor and `hutch attach`.
using ViewerMessage = std::variant<ShowTerminal, Released, Warning>;

using KeeperMessage = std::variant<Deposit, Done, Stop>;

}  // namespace hutch::ipc
