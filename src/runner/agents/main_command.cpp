#include "runner/agents/main_command.h"

#include "runner/agents/output_text.h"
#include "runner/api/fields.h"
#include "sys/event_loop.h"

namespace hutch::runner {
namespace {

constexpr size_t output_block_bytes = size_t{32} * 1024;
// A spool starts with the offset up to which it may have holes, which is ahead of the store if events were dropped.
constexpr int64_t spool_header_bytes = sizeof(int64_t);
constexpr int64_t page_bytes = 4096;

}  // namespace

MainCommand::MainCommand(Keeper& keeper, const std::string& key, const ipc::SpawnChannel& spawner,
                         const Command& command, uint64_t rate)
    : arguments(command.arguments), rate_(rate), receipt_(std::in_place, keeper, key) {
  const ipc::Spawn request = client::request_for(command);
  auto [ours, theirs] = ipc::SessionChannel::pair();
  session_ = ipc::Session(std::move(ours));
  std::array<sys::Fd, 2> inlets;
  for (size_t i = 0; i < 2; ++i) {
    auto [outlet, inlet] = sys::make_pipe();
    sys::set_nonblocking(outlet.get());
    pipes_.at(i) = std::move(outlet);
    inlets.at(i) = std::move(inlet);
    spools_.at(i) = sys::memory_file();
  }
  deposit();
  ipc::Session::start(spawner, request, {sys::open_file("/dev/null", O_RDWR).get(), inlets[0].get(), inlets[1].get()},
                      theirs.fd());
  theirs.close();
  session_.await_start();
}

MainCommand::MainCommand(Keeper& keeper, const std::string& key, Keeper::Kept kept, Offsets stored, uint64_t rate)
    : arguments(Fields(kept.text, {}).texts("command")),
      session_(ipc::SessionChannel(std::move(kept.descriptors.at(0)))),
      passed_(stored),
      rate_(rate),
      receipt_(std::in_place, keeper, key) {
  session_.pid = -1;  // It has started, or else its channel says why not.
  for (size_t i = 0; i < 2; ++i) {
    pipes_.at(i) = std::move(kept.descriptors.at(1 + i));
    spools_.at(i) = std::move(kept.descriptors.at(3 + i));
    int64_t freed = 0;
    sys::must("read a command's output", ::pread, spools_.at(i).get(), &freed, sizeof freed, 0);
    passed_.at(i) = std::max(passed_.at(i), freed);
  }
  deposit();
}

void MainCommand::deposit() {
  if (!receipt_) return;
  receipt_->keep(boost::json::serialize(boost::json::object{{"command", json_of(arguments)}}),
                 {session_.fd(), pipes_[0].get(), pipes_[1].get(), spools_[0].get(), spools_[1].get()});
}

ssize_t MainCommand::take_in(size_t stream) {
  off_t end = std::max(sys::stat_of(spools_.at(stream).get()).st_size, spool_header_bytes);
  return sys::attempt(::splice, pipes_.at(stream).get(), nullptr, spools_.at(stream).get(), &end, output_block_bytes,
                      SPLICE_F_NONBLOCK);
}

void MainCommand::pass_on(size_t stream, bool is_last, const Emit& emit) {
  const int spool = spools_.at(stream).get();
  int64_t& passed = passed_.at(stream);
  for (int64_t left = 0; (left = sys::stat_of(spool).st_size - spool_header_bytes - passed) > 0;) {
    std::string bytes(std::min<size_t>(left, output_block_bytes + 3), '\0');
    sys::must("read a command's output", ::pread, spool, bytes.data(), bytes.size(), spool_header_bytes + passed);
    if (!is_last || std::ssize(bytes) < left) bytes.resize(bytes.size() - unfinished_tail(bytes));
    if (bytes.empty()) return;
    passed += std::ssize(bytes);
    boost::json::object data{{"stream", stream == 0 ? "stdout" : "stderr"}};
    put_bytes(data, "text", bytes);
    emit(std::move(data), passed_);
    if (passed < 2 * page_bytes) continue;
    sys::must("free a command's output", ::pwrite, spool, &passed, sizeof passed, 0);
    ::fallocate(spool, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, page_bytes, (passed / page_bytes - 1) * page_bytes);
  }
}

Exit MainCommand::follow(const Emit& emit) {
  sys::EventLoop loop;
  std::array<sys::Watch, 2> readers;
  for (size_t i = 0; i < 2; ++i) {
    pass_on(i, false, emit);
    readers.at(i) = loop.on(pipes_.at(i).get(), [&, i] {
      const ssize_t size = take_in(i);
      pass_on(i, false, emit);
      if (size == 0) readers.at(i).reset();
      while (size > 0 && !rate_.admit(size) && !sys::wait_readable(session_.fd(), Milliseconds(10))) {
      }
    });
  }
  const sys::Watch news = loop.on(session_.fd(), [&] { session_.advance(); });
  while (!session_.finished()) loop.run_once();
  for (size_t i = 0; i < 2; ++i) {
    // At most the mebibyte that a pipe can hold: a surviving child may write for ever.
    for (int blocks = 0; blocks < 32 && take_in(i) > 0;) ++blocks;
    pass_on(i, true, emit);
  }
  return client::exit_of(session_.wait_status.value_or(0), session_.start_error, session_.warnings);
}

void MainCommand::release() {
  receipt_.reset();
  pipes_ = {};
  spools_ = {};
}

}  // namespace hutch::runner
