#include "supervisor/credentials/push_record.h"

#include "sys/files.h"

// Each line is "TIP KEPT REF REMOTE", with a dash for no commit to keep.
namespace hutch::supervisor {
namespace {

Strings record_lines(const sys::Path& record) {
  return sys::split(sys::try_read_file(record, 16 * sys::mebibyte).value_or(""), '\n');
}

}  // namespace

std::string commit_to_keep(const sys::Path& record, const std::string& remote, const git::Push::Update& update) {
  if (update.creates()) return "";
  for (const auto& line : record_lines(record)) {
    const Strings words = sys::split(line, ' ');
    if (words.size() == 4 && words[0] == update.from && words[2] == update.ref && words[3] == remote)
      return words[1] == "-" ? "" : words[1];
  }
  return update.from;
}

void record_push(const sys::Path& record, const std::string& remote, const git::Push::Update& update) {
  constexpr size_t most_refs = 10'000;
  sys::make_directories(record.parent());
  const sys::Fd lock = sys::lock_directory(record.parent());
  const std::string kept = commit_to_keep(record, remote, update);
  const std::string place = sys::format(" {} {}", update.ref, remote);
  Strings lines = record_lines(record);
  std::erase_if(lines, [&](const std::string& line) { return line.ends_with(place); });
  if (lines.size() >= most_refs) lines.erase(lines.begin());
  lines.push_back(sys::format("{} {}{}", update.to, kept.empty() ? "-" : kept, place));
  sys::replace_file(record, sys::join(lines, "\n") + "\n", false);
}

}  // namespace hutch::supervisor
