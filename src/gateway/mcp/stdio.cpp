#include "gateway/mcp/stdio.h"

#include <poll.h>
#include <sys/prctl.h>

#include "gateway/mcp/messages.h"
#include "gateway/mcp/outbox.h"
#include "ipc/helper_frames.h"
#include "sys/seccomp.h"

namespace hutch::gateway {
namespace {

using ipc::Frame;

constexpr size_t block_bytes = 65536;
// How long a server whose client has gone may take to end by itself.
constexpr int parting_milliseconds = 2000;

class StdioFilter {
 public:
  StdioFilter(const ipc::FilterServer& order, std::vector<sys::Fd> descriptors)
      : name_(order.name),
        filter_(order.name, order.tools, order.secrets),
        client_(std::move(descriptors.at(0))),
        session_(std::move(descriptors.at(1))),
        input_(std::move(descriptors.at(2))),
        output_(std::move(descriptors.at(3))),
        errors_(std::move(descriptors.at(4))) {
    for (const sys::Fd* stream : {&client_, &input_, &output_, &errors_}) sys::set_nonblocking(stream->get());
  }

  int run() {
    try {
      while ((session_ || output_ || errors_) && step()) {
      }
    } catch (const sys::Error& error) {
      complain(error.what());
    }
    send(Frame::exit, std::string(1, static_cast<char>(status_)));
    for (pollfd room{client_.get(), POLLOUT, 0}; client_ && !to_client_.bytes.empty();) {
      if (sys::attempt(::poll, &room, 1, -1) < 0 || !to_client_.flush(client_)) break;
    }
    return status_ != 0 && is_wanted_ ? 1 : 0;
  }

 private:
  // Nothing is read while there is no room for what it would bring. False if it is time to give up.
  bool step() {
    const bool has_room = to_client_.bytes.empty();
    const bool takes_input = is_wanted_ && to_server_.bytes.empty() && to_client_.bytes.size() < max_mcp_message_bytes;
    std::array<pollfd, 5> waited{
        {{client_.get(), static_cast<short>((takes_input ? POLLIN : 0) | (has_room ? 0 : POLLOUT)), 0},
         {session_.fd(), POLLIN, 0},
         {to_server_.bytes.empty() ? -1 : input_.get(), POLLOUT, 0},
         {has_room ? output_.get() : -1, POLLIN, 0},
         {has_room ? errors_.get() : -1, POLLIN, 0}}};
    if (sys::attempt(::poll, waited.data(), waited.size(), client_ ? -1 : parting_milliseconds) <= 0) return false;
    if ((waited[0].revents & POLLIN) != 0) {
      hear_client();
    } else if ((waited[0].revents & (POLLHUP | POLLERR)) != 0) {
      lose_client();
    }
    if (waited[1].revents != 0) hear_session();
    if (waited[3].revents != 0) hear_output();
    if (waited[4].revents != 0) {
      if (const auto bytes = read_from(errors_)) send(Frame::errors, filter_.scrubber(*bytes, bytes->empty()));
    }
    if (!to_server_.bytes.empty() && !to_server_.flush(input_)) input_.reset();
    if (!is_wanted_ && to_server_.bytes.empty()) input_.reset();
    if (!to_client_.bytes.empty() && !to_client_.flush(client_)) lose_client();
    return client_ || ++steps_alone_ < 1000;
  }

  // Empty at the end, and nothing if there is nothing yet.
  std::optional<std::string_view> read_some(const sys::Fd& from) {
    const ssize_t size = sys::attempt(::read, from.get(), block_.data(), block_.size());
    if (size < 0 && errno == EAGAIN) return std::nullopt;
    return std::string_view(block_.data(), std::max<ssize_t>(size, 0));
  }

  std::optional<std::string_view> read_from(sys::Fd& pipe) {
    const auto bytes = read_some(pipe);
    if (bytes && bytes->empty()) pipe.reset();
    return bytes;
  }

  void lose_client() {
    client_.reset();
    to_client_ = {};
    is_wanted_ = false;
  }

  void hear_client() {
    const auto bytes = read_some(client_);
    if (!bytes) return;
    is_wanted_ = !bytes->empty();
    if (!filter_.limits_tools()) {
      to_server_.bytes += *bytes;
      return;
    }
    for (auto& line : requests_.add(*bytes, bytes->empty())) {
      if (sys::trim(line).empty()) continue;
      const auto refusal = filter_.refusal_of(line);
      refusal ? send(Frame::output, *refusal + '\n') : static_cast<void>((to_server_.bytes += line) += '\n');
    }
  }

  void hear_output() {
    const auto bytes = read_from(output_);
    for (auto& line : bytes ? answers_.add(*bytes, bytes->empty()) : Strings{})
      send(Frame::output, filter_.shown(std::move(line)) + '\n');
  }

  void hear_session() {
    auto news = session_.receive();
    const auto* exited = news ? news->as<ipc::Exited>() : nullptr;
    const auto* refused = news ? news->as<ipc::NotStarted>() : nullptr;
    if (exited != nullptr) status_ = sys::shell_status(exited->wait_status);
    if (refused != nullptr) complain(refused->message);
    if (!news || exited != nullptr || refused != nullptr) session_.close();
  }

  void complain(const std::string& text) {
    status_ = plan::status_refused;
    send(Frame::errors, filter_.scrubber.scrubbed(sys::format("hutch: the MCP server {}: {}\n", name_, text)));
  }

  void send(Frame kind, std::string_view body) {
    for (size_t at = 0; client_ && at < body.size(); at += block_bytes)
      to_client_.bytes += ipc::frame_of(kind, body.substr(at, block_bytes));
  }

  std::string name_;
  McpFilter filter_;
  sys::Fd client_;
  ipc::SessionChannel session_;  // Closing it kills the server.
  sys::Fd input_;
  sys::Fd output_;
  sys::Fd errors_;
  std::string block_ = std::string(block_bytes, '\0');
  LineSplitter requests_;
  LineSplitter answers_;
  Outbox to_server_;
  Outbox to_client_;
  bool is_wanted_ = true;   // The client has not ended its input.
  size_t steps_alone_ = 0;  // A server that keeps talking to nobody must end too.
  int status_ = 0;
};

}  // namespace

int filter_stdio_server(ipc::GatewayChannel& supervisor) {
  sys::must("hide the filter's memory", ::prctl, PR_SET_DUMPABLE, 0, 0, 0, 0);
  auto news = supervisor.receive();
  const auto* order = news ? news->as<ipc::FilterServer>() : nullptr;
  if (order == nullptr) return 1;
  supervisor.close();
  StdioFilter filter(*order, std::move(news->descriptors));
  sys::confine_self(sys::reader_filter());
  return filter.run();
}

}  // namespace hutch::gateway
