#include "gateway/editor/acp.h"

#include <poll.h>
#include <sys/prctl.h>

#include "gateway/editor/acp_messages.h"
#include "gateway/mcp/messages.h"
#include "gateway/mcp/outbox.h"
#include "sys/seccomp.h"

namespace hutch::gateway {
namespace {

class AcpPump {
 public:
  AcpPump(AcpFilter filter, std::vector<sys::Fd> streams) : filter_(std::move(filter)) {
    agent_.output = std::move(streams.at(0));
    agent_.input = std::move(streams.at(1));
    errors_.input = std::move(streams.at(2));
    sys::set_nonblocking(agent_.output.get());
    editor_.input = sys::Fd(STDIN_FILENO);
    editor_.output = sys::Fd(STDOUT_FILENO);
  }

  void run() {
    while (agent_.input || errors_.input || !editor_.outbox.bytes.empty()) {
      const std::array<pollfd, 5> waited = wait();
      for (auto& line : waited[0].revents != 0 ? read_lines(editor_) : Strings{})
        deliver(filter_.from_editor(std::move(line)), agent_, editor_);
      for (const auto& line : waited[1].revents != 0 ? read_lines(agent_) : Strings{})
        deliver(filter_.from_agent(line), editor_, agent_);
      if (waited[4].revents != 0) pass_errors();
      if (waited[2].revents != 0 && !editor_.outbox.flush(editor_.output)) return;
      if (waited[3].revents != 0 && !agent_.outbox.flush(agent_.output)) agent_.output.reset();
      if (!editor_.input && agent_.outbox.bytes.empty()) agent_.output.reset();
    }
  }

 private:
  struct Side {
    sys::Fd input;
    sys::Fd output;
    LineSplitter lines;
    Outbox outbox;
  };

  // For the editor's and the agent's input, for room to write to each, and for the agent's errors.
  [[nodiscard]] std::array<pollfd, 5> wait() const {
    const auto has_room = [](const Side& side) { return side.outbox.bytes.size() < max_mcp_message_bytes; };
    const auto wanted = [](const Side& side) { return side.outbox.bytes.empty() ? -1 : side.output.get(); };
    const bool reads_editor = agent_.outbox.bytes.empty() && has_room(editor_);
    const bool reads_agent = editor_.outbox.bytes.empty() && has_room(agent_);
    std::array<pollfd, 5> waited{{{reads_editor ? editor_.input.get() : -1, POLLIN, 0},
                                  {reads_agent ? agent_.input.get() : -1, POLLIN, 0},
                                  {wanted(editor_), POLLOUT, 0},
                                  {wanted(agent_), POLLOUT, 0},
                                  {errors_.input.get(), POLLIN, 0}}};
    sys::must("wait for a message", ::poll, waited.data(), waited.size(), -1);
    return waited;
  }

  Strings read_lines(Side& side) {
    const ssize_t size = sys::attempt(::read, side.input.get(), block_.data(), block_.size());
    if (size < 0 && errno == EAGAIN) return {};
    if (size <= 0) side.input.reset();
    Strings lines = side.lines.add(std::string_view(block_).substr(0, std::max<ssize_t>(size, 0)), size <= 0);
    std::erase_if(lines, [](const std::string& line) { return sys::trim(line).empty(); });
    return lines;
  }

  // No line of it can pass for a message, should the caller have joined the two streams.
  void pass_errors() {
    for (const auto& line : read_lines(errors_)) {
      const std::string text = sys::format("agent: {}\n", sys::printable(line, "\t"));
      sys::attempt(::write, STDERR_FILENO, text.data(), text.size());
    }
  }

  void deliver(const Passage& passage, Side& to, Side& from) {
    constexpr size_t most_notes = 100;
    if (!passage.onward.empty() && to.output) (to.outbox.bytes += passage.onward) += '\n';
    if (!passage.back.empty() && from.output) (from.outbox.bytes += passage.back) += '\n';
    if (!passage.note.empty() && noted_.size() < most_notes && noted_.insert(passage.note).second)
      sys::tell(passage.note);
  }

  AcpFilter filter_;
  Side editor_;
  Side agent_;
  Side errors_;
  std::string block_ = std::string(65536, '\0');
  std::set<std::string> noted_;
};

}  // namespace

int filter_acp(const ipc::GatewayChannel& supervisor) try {
  sys::must("hide the filter's memory", ::prctl, PR_SET_DUMPABLE, 0, 0, 0, 0);
  auto news = supervisor.receive();
  const auto* scope = news ? news->as<plan::EditorScope>() : nullptr;
  if (scope == nullptr) return 1;
  const auto pass_server = [&](const std::string& server) {
    auto answer = supervisor.send(ipc::PassServer{server}) ? supervisor.receive() : std::nullopt;
    const auto* instead = answer ? answer->as<ipc::PassServer>() : nullptr;
    return instead != nullptr ? instead->json : "";
  };
  const auto follow_links = [&](const std::string& path) {
    auto answer = supervisor.send(ipc::FollowLinks{path}) ? supervisor.receive() : std::nullopt;
    const auto* real = answer ? answer->as<ipc::FollowLinks>() : nullptr;
    return real != nullptr ? real->path : "";
  };
  AcpPump pump(AcpFilter(*scope, pass_server, follow_links), std::move(news->descriptors));
  sys::confine_self(sys::reader_filter());
  pump.run();
  return 0;
} catch (const sys::Error& error) {
  sys::tell(sys::format("the editor's link to the agent has ended: {}", error.what()));
  return 1;
}

}  // namespace hutch::gateway
