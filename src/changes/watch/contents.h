#pragma once

#include <map>

#include "changes/watch/view.h"

// A small file or folder, in memory, so that what is judged is what is written.
namespace hutch::changes {

struct FileText {
  sys::Stat status{};  // With mode 0 if it has been removed.
  std::string bytes;   // A link's are its target.
};

// By path below the top, which is ".".
using Contents = std::map<std::string, FileText>;

// Reads a file, link or folder again and again, wherever it is moved.
class ContentReader {
 public:
  ContentReader(const KnownView& view, int parent, const std::string& name);

  // For another that has taken its place.
  void reopen(int parent, const std::string& name);
  // What has changed since the last time. Throws EFBIG past the limit of a held folder.
  Contents read_changes();

  [[nodiscard]] int top() const { return top_.get(); }
  [[nodiscard]] Strings folders() const;

  bool has_met_concealed = false;
  bool has_met_writer = false;  // Some process had a file open for writing.

 private:
  struct Version {
    sys::Stat status;
    size_t hash;
    bool is_recent;
  };

  const KnownView* view_;
  sys::Fd top_;
  std::map<std::string, Version> seen_;
};

// `top` is an open folder, or a file that is open for writing. Makes the folders on the way, and follows no link.
void write_text(int top, const std::string& path, const FileText& text);

}  // namespace hutch::changes
