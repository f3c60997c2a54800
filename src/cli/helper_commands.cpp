#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/prctl.h>

#include <algorithm>

#include "cli/commands.h"
#include "ipc/helper_frames.h"
#include "plan/grant.h"
#include "plan/network_plan.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/process.h"
#include "sys/unix_socket.h"

// What git, ssh and the agents start inside. These only carry bytes: the gateway judges them.
namespace hutch::cli {
namespace {

using ipc::Frame;

[[noreturn]] void become(const std::string& program, Strings arguments) {
  arguments.insert(arguments.begin(), program);
  ::execvp(program.c_str(), sys::c_strings(arguments).data());
  sys::fail("start " + program);
}

sys::Fd call_gateway(Frame kind, const Strings& words) {
  sys::Fd socket = sys::open_socket(AF_INET, SOCK_STREAM);
  const sys::SocketAddress place(sys::Address::v4(plan::loopback_address), plan::helper_port);
  sys::must("reach hutch's gateway", ::connect, socket.get(), place.get(), place.size);
  const int on = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  std::string request;
  for (const auto& word : words) request += word + '\0';
  sys::write_all(socket.get(), ipc::frame_of(kind, request));
  return socket;
}

Frame next_frame(int socket, std::string& body) {
  const auto fill = [&](size_t size) {
    body.resize(size);
    for (size_t have = 0; have < size;) {
      const ssize_t got = sys::attempt(::recv, socket, &body[have], size - have, MSG_WAITALL);
      if (got <= 0) throw sys::Error("hutch's gateway closed the connection");
      have += got;
    }
  };
  fill(ipc::frame_header_bytes);
  const auto kind = static_cast<Frame>(body[0]);
  fill(ipc::frame_size(body));
  return kind;
}

// Returns the exit status.
int pass_frames(int socket, int output) {
  for (std::string body;;) {
    const Frame kind = next_frame(socket, body);
    if (kind == Frame::exit) return static_cast<unsigned char>(body.at(0));
    sys::write_all(kind == Frame::output ? output : STDERR_FILENO, body);
  }
}

int send_input(int input, int socket) {
  std::string block(size_t{1} << 16, '\0');
  for (ssize_t size = 0; (size = sys::attempt(::read, input, block.data(), block.size())) > 0;)
    sys::write_all(socket, std::string_view(block).substr(0, size));
  ::shutdown(socket, SHUT_WR);
  return 0;
}

// Returns the exit status.
int converse(int socket) {
  const sys::Child sender = sys::fork_child([&] {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    sys::point_at_null(STDOUT_FILENO);
    sys::point_at_null(STDERR_FILENO);
    return send_input(STDIN_FILENO, socket);
  });
  return pass_frames(socket, STDOUT_FILENO);
}

}  // namespace

// As git and git-lfs call ssh: options, the destination, and one command.
int git_ssh_command(const Arguments& arguments) {
  const Strings& words = arguments.operands;
  if (words.size() < 2) become("ssh", words);
  const auto port = std::ranges::find(words.begin(), words.end() - 2, "-p");
  const sys::Fd socket = call_gateway(Frame::ssh, {words.end()[-2], port < words.end() - 2 ? port[1] : "0",
                                                   words.back(), sys::get_env("GIT_PROTOCOL").value_or("none")});
  std::string body;
  if (next_frame(socket.get(), body) == Frame::not_lent) become("ssh", words);
  sys::write_all(STDOUT_FILENO, body);
  return converse(socket.get());
}

// As git calls gpg or ssh-keygen. Only signing needs the key.
int git_sign_command(const Arguments& arguments) {
  const Strings& words = arguments.operands;
  const bool as_ssh = words.size() > 2 && words[0] == "-Y";
  if (as_ssh ? words[1] != "sign" : !sys::contains(words, "-bsau")) become(as_ssh ? "ssh-keygen" : "gpg", words);
  const sys::Fd input = as_ssh ? sys::open_file(words.back(), O_RDONLY) : sys::duplicate(STDIN_FILENO);
  const sys::Fd output = as_ssh ? sys::open_file(words.back() + ".sig", O_WRONLY | O_CREAT | O_TRUNC, 0600)
                                : sys::duplicate(STDOUT_FILENO);
  const sys::Fd socket = call_gateway(Frame::sign, {});
  send_input(input.get(), socket.get());
  return pass_frames(socket.get(), output.get());
}

int mcp_server_command(const Arguments& arguments) {
  const std::string& key = arguments.operands[0];
  const sys::Fd folder = sys::try_open(AT_FDCWD, std::string(plan::Asking::folder), O_PATH | O_DIRECTORY);
  const sys::Fd socket = folder ? sys::connect_unix(folder.get(), plan::server_socket(key), SOCK_STREAM) : sys::Fd();
  if (!socket) throw sys::Error(sys::format("this run has no MCP server {}; start the agent again", key));
  return converse(socket.get());
}

int known_host_command(const Arguments& arguments) {
  return pass_frames(call_gateway(Frame::known_host, arguments.operands).get(), STDOUT_FILENO);
}

}  // namespace hutch::cli
