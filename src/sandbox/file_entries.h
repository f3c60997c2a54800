#pragma once

#include "ipc/channel.h"
#include "sandbox/accounts.h"

namespace hutch::sandbox {

// The extended attributes that hold a file's metadata.
constexpr std::string_view metadata_prefix = "user.e2b.";

// The names of those that the file has, without the prefix.
Strings metadata_keys(const std::string& path);

// Describes files, and sends them in batches.
class EntrySender {
 public:
  explicit EntrySender(const ipc::AnswerChannel& asker) : asker_(asker) {}

  // Its mode is 0, and errno says why, if there is no such file.
  [[nodiscard]] ipc::FileEntry describe(const std::string& path) const;
  void add(ipc::FileEntry entry);
  // Throws if the asker has gone.
  void flush(const std::vector<int>& descriptors = {});
  [[nodiscard]] int fd() const { return asker_.fd(); }

 private:
  const ipc::AnswerChannel& asker_;
  AccountNames users_ = read_account_names("/etc/passwd");
  AccountNames groups_ = read_account_names("/etc/group");
  ipc::FileEntries batch_;
};

}  // namespace hutch::sandbox
