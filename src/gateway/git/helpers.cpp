#include "gateway/git/helpers.h"

#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

#include "gateway/git/lfs.h"
#include "gateway/git/push_check.h"
#include "gateway/ssh/agent.h"
#include "git/remotes.h"
#include "ipc/helper_frames.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

using ipc::Frame;

constexpr size_t helper_block_bytes = size_t{1} << 16;
constexpr size_t max_signed_bytes = size_t{1} << 20;

// What git or git-lfs wants run on a server.
struct RemoteCommand {
  explicit RemoteCommand(std::string text) {
    std::erase(text, '\'');
    const Strings words = sys::split(text, ' ');
    if (words.size() < 2) return;
    service = words[0];
    path = text.substr(text.find(service) + service.size() + 1);
    writes = service == "git-receive-pack";
    if (!is_for_lfs() || words.size() < 3) return;
    writes = words.back() == "upload";
    path.resize(path.rfind(' '));
  }

  [[nodiscard]] bool is_for_lfs() const { return service.starts_with("git-lfs-"); }

  [[nodiscard]] bool names(const std::string& remote_path) const {
    // git-lfs may drop or keep the slash after the host, and decodes what git would not.
    const auto loosely = [](const std::string& text) {
      return git::without_escapes(text.substr(text.starts_with('/') ? 1 : 0));
    };
    return is_for_lfs() ? loosely(path) == loosely(remote_path) : path == remote_path;
  }

  std::string service;
  std::string path;
  bool writes = false;
};

class HelperCall {
 public:
  HelperCall(Context& context, Vault& vault, Socket client)
      : context_(context), vault_(vault), client_(std::move(client)), logged_(context.connections, Via::git) {}

  static Task<> serve(std::unique_ptr<HelperCall> self) {
    std::string failure;
    try {
      if (!self->logged_.has_room()) throw Refused(LoggedConnection::no_room());
      co_await self->dispatch();
    } catch (const Refused& refused) {
      self->logged_.deny(refused.refusal);
      const std::string& fix = refused.refusal.fix;
      failure = refused.refusal.explained() + (fix.empty() ? "" : "; to permit it: " + fix);
    } catch (const sys::Error& error) {
      self->logged_->outcome = ConnectionOutcome::failed;
      failure = error.what();
    }
    const ipc::Done done{.errors = sys::format("hutch: {}\n", sys::printable(failure)), .status = 1};
    if (!failure.empty()) co_await self->end(done);
    co_await self->drain();
  }

 private:
  Task<> send(Frame kind, std::string_view body) {
    const std::string frame = ipc::frame_of(kind, body);
    co_await asio::async_write(client_, asio::buffer(frame), asio::use_awaitable);
  }

  Task<> end(const ipc::Done& done) {
    return send_all(ipc::frame_of(Frame::output, done.text) + ipc::frame_of(Frame::errors, done.errors) +
                    ipc::frame_of(Frame::exit, std::string(1, static_cast<char>(done.status))));
  }

  Task<> send_all(std::string frames) {
    co_await asio::async_write(client_, asio::buffer(frames), asio::use_awaitable);
  }

  // Adds to `input`. False at its end.
  Task<bool> read_into(std::string& input) {
    const size_t before = input.size();
    input.resize(before + helper_block_bytes);
    ErrorCode error;
    const size_t size = co_await client_.async_read_some(asio::buffer(input) + before, into(error));
    input.resize(before + size);
    logged_->sent += size;
    co_return !error;
  }

  // Closing with input unread would lose the helper our last frames.
  Task<> drain() {
    std::string input;
    for (bool more = true; more; input.clear()) more = co_await read_into(input);
  }

  Task<> dispatch() {
    std::string header(ipc::frame_header_bytes, '\0');
    co_await asio::async_read(client_, asio::buffer(header), asio::use_awaitable);
    if (ipc::frame_size(header) > ipc::max_helper_request_bytes) throw sys::Error("the helper's request is over 4 KiB");
    std::string request(ipc::frame_size(header), '\0');
    co_await asio::async_read(client_, asio::buffer(request), asio::use_awaitable);
    const Strings words = sys::split(request, '\0');
    const auto kind = static_cast<Frame>(header[0]);
    if (kind == Frame::ssh && words.size() == 4) {
      co_await run_git(words);
    } else if (kind == Frame::sign) {
      co_await sign();
    } else if (kind == Frame::known_host && words.size() == 1) {
      co_await list_host_keys(words[0]);
    } else {
      throw sys::Error("the helper's request is not valid");
    }
  }

  Task<> sign() {
    logged_.aim_at("localhost", 0);
    std::string object;
    for (bool more = true; more && object.size() <= max_signed_bytes;) more = co_await read_into(object);
    if (object.size() > max_signed_bytes)
      throw sys::Error("a commit or tag of over 1 MiB is not signed; shorten its message");
    const Vault::Result result = co_await vault_.run(Vault::Kind::sign, 0, object);
    if (result.status == 0) logged_.count_use("git-sign");
    co_await end(result);
  }

  Task<> list_host_keys(std::string spelled) {
    const auto place = place_of_known_host(spelled);
    ipc::Done done;
    if (place && !context_.plan.lending.ssh_keys.empty() && !context_.plan.rules.check_host(place->host, place->port)) {
      const std::vector<HostKey> keys = co_await known_host_keys(vault_, *place);
      for (const auto& key : keys) done.text += sys::format("{} {} {}\n", spelled, key.type, key.base64);
    }
    co_await end(done);
  }

  [[nodiscard]] std::optional<uint32_t> find_remote(const std::string& destination, const std::string& port,
                                                    const RemoteCommand& command) const {
    const auto& remotes = context_.plan.lending.remotes;
    std::optional<uint32_t> found;
    for (uint32_t index = 0; index < remotes.size(); ++index) {
      const plan::GitRemote& remote = remotes[index];
      if (remote.uses_ssh && command.names(remote.path) && remote.ssh_destination() == destination &&
          std::to_string(remote.port) == port && (!found || remote.takes_pushes))
        found = index;
    }
    return found;
  }

  Task<> run_git(Strings words) {
    const RemoteCommand command(words[2]);
    const auto index = find_remote(words[0], words[1], command);
    const std::string host = rules::canonical_host(words[0].substr(words[0].rfind('@') + 1)).value_or("invalid");
    const uint16_t port = words[1] == "0" ? 22 : sys::parse_number<uint16_t>(words[1]).value_or(22);
    if (!index && !context_.plan.rules.check_host(host, port)) co_return co_await send(Frame::not_lent, "");

    // git-lfs tries this first, and then goes by https.
    const ipc::Done declined{.errors = "hutch: LFS goes by https\n", .status = 1};
    if (command.service == "git-lfs-transfer") co_return co_await end(declined);
    logged_.aim_at(host, port);
    logged_->needs_host_rule = false;
    if (!index) {
      throw Refused(
          {.reason = "your ssh credentials go only to the project's own remotes; `hutch confirm` lists them"});
    }
    const plan::GitRemote& remote = context_.plan.lending.remotes[*index];
    if (command.writes) check_takes_pushes(remote);
    if (command.service == "git-lfs-authenticate") {
      const ipc::Done link{.text = sys::format(R"({{"href": "{}"}})", Lfs::url_for(*index))};
      co_return co_await end(link);
    }
    if (!sys::is_one_of(command.service, {"git-upload-pack", "git-receive-pack"}))
      throw Refused({.reason = "a remote is lent only for fetch and push"});
    logged_.count_use(credential_name(remote, command.writes));
    co_await converse(*index, command.writes, words[3]);
  }

  Task<> converse(uint32_t remote, bool writes, std::string protocol) {
    std::array<int, 2> ends{};
    sys::must("connect to ssh", ::socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
    Socket server(context_.io, http::protocol_of(AF_UNIX), ends[0]);
    ipc::AnswerChannel answer = vault_.begin(
        {writes ? Vault::Kind::git_push : Vault::Kind::git_fetch, remote, protocol}, sys::Fd(ends[1]).get());
    if (writes) check_ = std::make_unique<PushCheck>(context_, vault_, remote);
    co_await send(Frame::output, "");
    Task<> out = pass_input(server, writes);
    Task<> back = pass_output(server, std::move(answer));
    co_await http::run_both(client_, server, std::move(out), std::move(back));
    // Only now has git sent all of its pack, and can hear the report.
    const ipc::Done done;
    if (!report_.empty()) co_await end(done);
  }

  Task<> pass_input(Socket& server, bool writes) {
    std::string input;
    bool more = true;
    git::Push push;
    while (writes && more && push.state == git::Push::State::incomplete) {
      more = co_await read_into(input);
      push = git::inspect_push(input);
    }
    if (writes && !input.empty()) {
      const auto declined = co_await check_->judge(push, logged_);
      report_ = declined.value_or("");
    }
    // The server hears of no ref at all, and ends in peace.
    const bool is_cut_off = writes && (!report_.empty() || push.updates.empty());
    if (is_cut_off) input = "0000";
    // If ssh has ended, its last words are still to be passed back.
    for (ErrorCode error;;) {
      if (!error) co_await asio::async_write(server, asio::buffer(input), into(error));
      if (is_cut_off || !more) break;
      input.clear();
      more = co_await read_into(input);
    }
    ErrorCode ignored;
    server.shutdown(Socket::shutdown_send, ignored);
    if (more) co_await drain();
  }

  Task<> pass_output(Socket& server, ipc::AnswerChannel answer) {
    std::string block(helper_block_bytes, '\0');
    for (ErrorCode error;;) {
      const size_t size = co_await server.async_read_some(asio::buffer(block), into(error));
      if (error) break;
      logged_->received += size;
      if (check_) check_->hear(std::string_view(block).substr(0, size));
      co_await send(Frame::output, std::string_view(block).substr(0, size));
    }
    const Vault::Result result = co_await vault_.finish(std::move(answer));
    if (result.status != 0) logged_->outcome = ConnectionOutcome::failed;
    if (report_.empty()) co_return co_await end(result);
    co_await send(Frame::output, report_);
  }

  Context& context_;
  Vault& vault_;
  Socket client_;
  LoggedConnection logged_;
  std::unique_ptr<PushCheck> check_;
  std::string report_;  // Of a push that was refused.
};

}  // namespace

Task<> serve_helper(Context& context, Vault& vault, Socket client) {
  return HelperCall::serve(std::make_unique<HelperCall>(context, vault, std::move(client)));
}

}  // namespace hutch::gateway
