#pragma once

#include <set>

#include "history/version.h"
#include "sys/files.h"
#include "sys/process.h"

namespace hutch::history {

// Writes to the host's project. Every step can be repeated, none follows a link, and no file is ever half there.
class Lander {
 public:
  // Each file is written as `temporary` in its directory, and then renamed. `count` is how many changes will come.
  Lander(const std::string& project, std::string temporary, size_t count);

  // Writes them in one of these instead, where that is on the same mount. A live draft would see them otherwise.
  void write_aside(const Strings& directories);

  // False if it is a directory with something in it.
  bool remove(const std::string& path, bool is_directory);
  // Makes a directory, file, link or FIFO, in place of anything but a directory. Returns what is there then.
  sys::Stat put(const std::string& path, const Version& version, bool keeps_times);
  void put_text(const std::string& path, std::string_view text);
  // For a full disk: takes the file itself. Nothing if it is on another file system.
  std::optional<sys::Stat> move_in(const std::string& path, const std::string& file);
  // Makes all of it survive a power failure.
  void sync();

 private:
  int parent_of(const std::string& path);
  [[nodiscard]] int place_for_temporary(int parent) const;
  void write_temporary(int parent, const std::string& path, const Version& version, bool keeps_times) const;

  sys::Fd project_;
  std::string temporary_;
  bool syncs_each_;
  std::set<std::string> touched_;
  std::string parent_path_;
  sys::Fd parent_;
  std::vector<sys::Fd> asides_;
};

// Removes what a Lander that was cut off may have left beside one of `paths`.
void remove_temporaries(const std::string& project, const std::string& temporary, const std::set<std::string>& paths);

// A process that does so if this one is killed. It keeps the lock `turn` until it has.
class Sweeper {
 public:
  Sweeper(int turn, const std::function<void()>& sweep);

 private:
  sys::Pipe lifeline_ = sys::make_pipe();
  sys::Child process_;
};

}  // namespace hutch::history
