#include "settings/guarded_io.h"

#include <cstdio>

#include "plan/names.h"
#include "sys/error.h"

namespace hutch::settings {

sys::Fd make_parent_of(const sys::Path& path) {
  const sys::Path parent = path.parent();
  if (sys::Fd found = sys::try_open_exact(parent, O_PATH | O_DIRECTORY)) return found;
  const sys::Fd above = make_parent_of(parent);
  const std::string name = parent.name();
  if (sys::read_link(name, above.get()))
    sys::must("remove the link " + parent.text(), ::unlinkat, above.get(), name.c_str(), 0);
  if (sys::attempt(::mkdirat, above.get(), name.c_str(), 0700) == -1 && errno != EEXIST)
    sys::fail("create " + parent.text());
  return sys::open_exact(parent, O_PATH | O_DIRECTORY);
}

std::optional<sys::Stat> inspect_exactly(const sys::Path& path) {
  const sys::Fd entry = sys::try_open_exact(path, O_PATH | O_NOFOLLOW);
  return entry ? std::optional(sys::stat_of(entry.get())) : std::nullopt;
}

std::optional<std::string> read_exactly(const std::string& path, int at) {
  const sys::Fd file = sys::try_open_exact(path, O_RDONLY | O_NONBLOCK | O_NOCTTY, at);
  const sys::Stat status = file ? sys::stat_of(file.get()) : sys::Stat{};
  if (!S_ISREG(status.st_mode) || static_cast<size_t>(status.st_size) > max_settings_bytes) return std::nullopt;
  return sys::read_all(file.get(), max_settings_bytes, path);
}

void replace_entry(int directory, const std::string& name, std::string_view content, mode_t mode) {
  const std::string temporary = "." + plan::generate_name("hutch");
  try {
    sys::write_all(sys::open_file(temporary, O_WRONLY | O_CREAT | O_EXCL, mode, directory).get(), content);
    sys::must("replace " + name, ::renameat, directory, temporary.c_str(), directory, name.c_str());
  } catch (const sys::Error&) {
    ::unlinkat(directory, temporary.c_str(), 0);
    throw;
  }
}

bool is_mount_point_file(const sys::Stat& status) { return status.st_mode == (S_IFREG | 0444) && status.st_size == 0; }

}  // namespace hutch::settings
