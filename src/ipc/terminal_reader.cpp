#include "ipc/terminal_reader.h"

#include "sys/terminal_input.h"

namespace hutch::ipc {

std::string TerminalReader::filter(std::string_view bytes, bool may_ask) {
  return bytes.empty() ? "" : ask(FilterOutput{std::string(bytes), may_ask, may_set_clipboard_});
}

std::string TerminalReader::filter_alone(std::string_view bytes) {
  return bytes.empty() ? "" : ask(FilterOutput{std::string(bytes), false, may_set_clipboard_, true});
}

void TerminalReader::drain(int terminal) {
  if (take_awaits_reply()) sys::drain_replies(terminal);
}

std::string TerminalReader::ask(const ReaderMessage& question) try {
  if (!failure.empty()) return "";
  latest = answer_in<Shown>(reader_.exchange(question));
  awaits_reply_ |= latest.awaits_reply;
  return std::exchange(latest.text, {});
} catch (const sys::Error& error) {
  failure = sys::format("cannot show the command's output: {}", error.what());
  latest = {.notes = {failure}};
  return "";
}

}  // namespace hutch::ipc
