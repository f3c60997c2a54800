#pragma once

#include <functional>

#include "sys/files.h"

// The one copier and mover. It follows no link, keeps holes, and takes reflinks where the file system has them.
namespace hutch::sys {

// Into an empty file, and no further than `size`: a command may be adding to the original.
void copy_bytes(int from, int to, off_t size, const std::string& action);

struct CopyOptions {
  bool keeps_owners = false;                           // And with them the setuid and setgid bits.
  std::function<bool(const std::string&)> skips = {};  // Takes paths below the top.
};

// A file, a link or a whole folder, with modes, times, hard links and extended attributes. `to` must not exist.
void copy_tree(int from_parent, const std::string& from, int to_parent, const std::string& to,
               const CopyOptions& options = {});

// As rename, but it fails with EEXIST rather than replace anything. It returns the errno, or 0.
int rename_to_free_name(int from_parent, const std::string& from, int to_parent, const std::string& to);

// The same, also to another file system, where the copy is durable before the original goes. Throws.
void move_tree(int from_parent, const std::string& from, int to_parent, const std::string& to);

// Has two entries of one folder change places: in one step, unless the file system can't. False if either is missing.
bool exchange(int parent, const std::string& one, const std::string& other);

}  // namespace hutch::sys
