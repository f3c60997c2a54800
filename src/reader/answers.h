#pragma once

#include "git/ignore.h"
#include "ipc/reader_messages.h"
#include "reader/screen.h"
#include "sys/terminal_filter.h"

namespace hutch::reader {

// The work of one reader.
class Answers {
 public:
  explicit Answers(const sys::FileTree& files) : files_(files) {}

  ipc::ReaderMessage to(const ipc::ReaderMessage& question);

 private:
  ipc::IsSo answer(const ipc::IsIgnored& question);
  ipc::Tracked answer(const ipc::FindTracked& question);
  ipc::ProgramNeeds answer(const ipc::FindNeeds& question);
  ipc::Shown answer(const ipc::FilterOutput& question);
  ipc::Shown answer(const ipc::EndOutput& question);
  ipc::ScreenNews answer(const ipc::ScreenStep& question);

  const sys::FileTree& files_;
  std::map<std::pair<sys::Path, sys::Path>, git::IgnoredDirectories> rules_;
  std::map<sys::Path, Strings> indexes_;
  std::optional<sys::TerminalFilter> filter_;
  std::unique_ptr<Screen> screen_;
};

}  // namespace hutch::reader
