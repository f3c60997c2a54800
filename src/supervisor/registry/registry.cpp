#include "supervisor/registry/registry.h"

#include <algorithm>
#include <thread>

#include "plan/names.h"
#include "supervisor/registry/recovery.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/process.h"
#include "sys/unix_socket.h"

namespace hutch::supervisor {
namespace {

constexpr size_t max_record_bytes = 16 * sys::mebibyte;

// True if we now hold the lock, on a file that has not been removed meanwhile.
bool try_lock(int file) {
  struct flock whole{.l_type = F_WRLCK};
  return sys::attempt(::fcntl, file, F_OFD_SETLK, &whole) == 0 && sys::stat_of(file).st_nlink > 0;
}

}  // namespace

Registry::Registry(std::string runtime_directory, bool create) : path_(std::move(runtime_directory)) {
  directory_ = sys::open_private_directory(path_, create, "set HUTCH_RUNTIME_DIR to another");
}

Strings Registry::names() const {
  Strings found;
  if (!directory_) return found;
  for (const auto& entry : sys::list_directory(".", directory_.get())) {
    if (entry.name.ends_with(".json")) found.push_back(entry.name.substr(0, entry.name.size() - 5));
  }
  return found;
}

bool Registry::is_live(const std::string& name) const {
  const sys::Fd file = sys::try_open(directory_.get(), name + ".json", O_RDONLY | O_NONBLOCK);
  struct flock holder{.l_type = F_WRLCK};
  return file && ::fcntl(file.get(), F_OFD_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;
}

std::vector<Record> Registry::live() const {
  std::vector<Record> records;
  for (const auto& name : names()) {
    if (!is_live(name)) continue;
    auto record = parse_record(sys::try_read_file(name + ".json", max_record_bytes, directory_.get()).value_or(""));
    if (record) records.push_back(std::move(*record));
  }
  return records;
}

ipc::ControlChannel Registry::connect(const std::string& name) const {
  plan::check_name(name);
  sys::Fd socket = directory_ ? sys::connect_unix(directory_.get(), name + ".sock", SOCK_SEQPACKET) : sys::Fd();
  if (!socket) throw sys::Error(sys::format("no live sandbox is named {}; `hutch ps` lists them", name));
  return ipc::ControlChannel(std::move(socket));
}

ipc::ControlChannel Registry::try_connect(const std::string& name) const {
  return ipc::ControlChannel(sys::connect_unix(directory_.get(), name + ".sock", SOCK_SEQPACKET | SOCK_NONBLOCK));
}

void Registry::remove_files(const std::string& name) const {
  // The record goes last, so that a later sweep finds whatever is left.
  for (const std::string& file : {name + ".sock", name + ".json"}) {
    if (::unlinkat(directory_.get(), file.c_str(), 0) == 0 || errno == ENOENT) continue;
    sys::tell(sys::format("cannot remove {}/{}: {}; run `hutch gc`", path_, file, sys::describe_errno(errno)));
    return;
  }
}

bool Registry::recover(const std::string& name, int record, Strings& warnings) {
  const std::string text = sys::read_all(record, max_record_bytes, name + ".json");
  if (text.empty()) return true;  // Its run died before the command started.
  const auto parsed = parse_record(text);
  if (parsed) std::ranges::move(clean_up_after(*parsed), std::back_inserter(warnings));
  return parsed.has_value();
}

Registry::Sweep Registry::sweep(size_t most) const {
  Sweep result;
  Strings all = names();
  if (all.size() > most) {
    std::ranges::rotate(all, all.begin() + static_cast<long>(::getpid() % all.size()));  // So that each gets its turn.
    all.resize(most);
  }
  for (const auto& name : all) {
    const sys::Fd file = sys::try_open(directory_.get(), name + ".json", O_RDWR | O_NOFOLLOW | O_NONBLOCK);
    if (file ? !try_lock(file.get()) : errno == ENOENT) continue;
    if (file && recover(name, file.get(), result.warnings)) {
      remove_files(name);
      result.removed.push_back(name);
    } else {
      result.unreadable.push_back(sys::format("{}/{}.json", path_, name));
    }
  }
  return result;
}

Strings Registry::remove_old_logs(const Strings& unread) const {
  Strings removed;
  for (const auto& entry : sys::list_directory(path_ + "/logs")) {
    const std::string name = entry.name.substr(0, entry.name.rfind(".log"));
    if (is_live(name) || sys::contains(unread, name)) continue;
    sys::remove_tree(sys::format("{}/logs/{}", path_, entry.name));
    if (!sys::contains(removed, name)) removed.push_back(name);
  }
  return removed;
}

Registration::Registration(const Registry& registry, std::string name, Strings& warnings)
    : registry_(registry), name_(std::move(name)) {
  // A sweep may hold the lock for a moment.
  for (int tries = 1;; ++tries) {
    file_ = sys::open_file(name_ + ".json", O_RDWR | O_CREAT | O_NOFOLLOW, 0600, registry.directory_.get());
    if (try_lock(file_.get())) break;
    if (tries == 20)
      throw sys::Error(sys::format("a sandbox named {} is running; stop it, or choose another --name", name_));
    std::this_thread::sleep_for(Milliseconds(5));
  }
  if (sys::stat_of(file_.get()).st_size == 0) return;
  if (!Registry::recover(name_, file_.get(), warnings)) {
    throw sys::Error(sys::format("cannot read the old record {}/{}.json; remove it, or choose another --name",
                                 registry.path_, name_));
  }
  sys::must("reset the record", ::ftruncate, file_.get(), 0);
  sys::must("reset the record", ::lseek, file_.get(), 0, SEEK_SET);
}

Registration::~Registration() {
  if (!leaves_record) registry_.remove_files(name_);
}

// Over the last one, with spaces where that was longer.
void Registration::write(const Record& record) const {
  std::string text = serialize(record);
  text.resize(std::max<size_t>(text.size(), sys::must("rewrite the record", ::lseek, file_.get(), 0, SEEK_CUR)), ' ');
  sys::must("rewrite the record", ::lseek, file_.get(), 0, SEEK_SET);
  sys::write_all(file_.get(), text);
}

sys::Fd Registration::listen() const {
  const std::string socket = name_ + ".sock";
  ::unlinkat(registry_.directory_.get(), socket.c_str(), 0);
  return sys::listen_unix(registry_.directory_.get(), socket, SOCK_SEQPACKET | SOCK_NONBLOCK);
}

}  // namespace hutch::supervisor
