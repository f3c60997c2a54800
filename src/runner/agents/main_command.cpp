#include "runner/agents/main_command.h"

#include <boost/json/value.hpp>
#include <thread>

#include "runner/agents/output_text.h"
#include "sys/error.h"
#include "sys/event_loop.h"

namespace hutch::runner {
namespace {

void emit_output(size_t stream, std::string_view bytes, const MainCommand::Emit& emit) {
  if (bytes.empty()) return;
  boost::json::object data{{"stream", stream == 0 ? "stdout" : "stderr"}};
  put_bytes(data, "text", bytes);
  emit(std::move(data));
}

}  // namespace

MainCommand::MainCommand(const Sandbox& sandbox, const Command& command, uint64_t rate)
    : rate_(rate), process_(sandbox.exec(command, {.output = pipes_[0].write.get(), .error = pipes_[1].write.get()})) {
  for (auto& pipe : pipes_) {
    pipe.write.reset();
    sys::set_nonblocking(pipe.read.get());
  }
}

ssize_t MainCommand::pass_on(size_t stream, const Emit& emit) {
  std::string block(size_t{32} * 1024, '\0');
  const ssize_t size = sys::attempt(::read, pipes_.at(stream).read.get(), block.data(), block.size());
  std::string& held = held_.at(stream);
  held.append(block, 0, std::max<ssize_t>(size, 0));
  const size_t whole = held.size() - unfinished_tail(held);
  emit_output(stream, std::string_view(held).substr(0, whole), emit);
  held = held.substr(whole);
  return size;
}

Exit MainCommand::follow(const Emit& emit) {
  sys::EventLoop loop;
  std::optional<Exit> exit = process_.try_wait();
  std::array<sys::Watch, 2> readers;
  for (size_t i = 0; i < 2; ++i) {
    readers.at(i) = loop.on(pipes_.at(i).read.get(), [&, i] {
      const ssize_t size = pass_on(i, emit);
      if (size == 0) readers.at(i).reset();
      while (size > 0 && !rate_.admit(size) && !sys::wait_readable(process_.fd(), Milliseconds(10))) {
      }
    });
  }
  const sys::Watch news = loop.on(process_.fd(), [&] { exit = process_.try_wait(); });
  while (!exit) loop.run_once();
  for (size_t i = 0; i < 2; ++i) {
    // At most the mebibyte that a pipe can hold: a surviving child may write for ever.
    for (int blocks = 0; blocks < 32 && pass_on(i, emit) > 0;) ++blocks;
    emit_output(i, held_.at(i), emit);
    pipes_.at(i).read.reset();
  }
  return *exit;
}

}  // namespace hutch::runner
