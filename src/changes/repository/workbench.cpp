#include "changes/repository/workbench.h"

#include <sched.h>
#include <sys/mount.h>

#include <csignal>

#include "sys/copy.h"
#include "sys/format.h"
#include "sys/mounts.h"
#include "sys/process.h"

namespace hutch::changes {

void Workbench::set_up(const std::string& place) {
  folder = place.empty() ? "/sys" : place;  // Any that git doesn't need would do.
  if (!place.empty()) return;
  sys::must("make a mount namespace", ::unshare, CLONE_NEWNS);
  sys::restrict_mount(sys::open_file("/", O_PATH).get(), 0, true, "/", MS_SLAVE);
  const sys::Fd memory =
      sys::new_mount("tmpfs", {{"size", "2g"}}, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
  sys::attach_mount(memory.get(), sys::open_file(folder, O_PATH).get(), folder);
}

void Workbench::clear(const std::string& name) {
  sys::remove_tree(path_of(name));
  sys::make_directories(path_of(name));
}

void Workbench::put(const std::string& name, std::string_view text) {
  sys::write_all(sys::open_file(path_of(name), O_WRONLY | O_CREAT | O_TRUNC, 0600).get(), text);
}

void Workbench::put(const std::string& name, const Entry& entry) const {
  // What a live draft has just removed is empty.
  const sys::Fd file = store.open(entry);
  if (!file) put(name, S_ISLNK(entry.mode) ? entry.content : "");
  if (file) {
    sys::copy_bytes(file.get(), sys::open_file(path_of(name), O_WRONLY | O_CREAT | O_TRUNC, 0600).get(), entry.size,
                    "read " + store.place_of(entry));
  }
}

Workbench::Result Workbench::git(const Call& call) const {
  if (git_.empty()) throw sys::Error("comparing and merging files needs git; install it");
  // It could wait for good on a FIFO among a command's objects.
  const Milliseconds limit =
      call.repository.empty() || call.output_file >= 0 || call.input_file >= 0 ? std::chrono::minutes(10) : patience;
  const sys::Fd input = sys::memory_file(call.input);
  const sys::Fd output = sys::memory_file();
  sys::Program program{.arguments = {git_, "-c", "core.attributesFile=" + path_of("attributes")},
                       .environment = {"GIT_DIR=" + (call.repository.empty() ? "/dev/null" : call.repository),
                                       "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_LITERAL_PATHSPECS=1"},
                       .descriptors = {call.input_file >= 0 ? call.input_file : input.get(),
                                       call.output_file >= 0 ? call.output_file : output.get(), -1},
                       .directory = folder};
  program.arguments.insert(program.arguments.end(), call.arguments.begin(), call.arguments.end());
  program.environment.insert(program.environment.end(), call.environment.begin(), call.environment.end());
  const int status = sys::shell_status(sys::spawn(program).wait_for(limit).value_or(SIGKILL));
  return {status, sys::read_from_start(output, SIZE_MAX)};
}

Merged merge(const Workbench& bench, const Entry& base, const Entry& host, const Entry& drafted) {
  using enum Merged::Outcome;
  ContentStore& store = bench.store;
  if (store.are_same(base, drafted) || store.are_same(host, drafted)) return {clean, host};
  if (store.are_same(base, host)) return {clean, drafted};
  if (store.is_lost(base)) return {.reason = "what the draft started from was not kept"};
  if (!host.exists() || !drafted.exists())
    return {.reason = host.exists() ? "the draft removed it" : "the host removed it"};
  if (!host.is_regular() || !drafted.is_regular() || (base.exists() && !base.is_regular()) || store.is_lost(host) ||
      store.is_lost(drafted))
    return {.reason = "only regular files can be merged"};
  if (std::max({base.size, host.size, drafted.size}) > ContentStore::most_merged_bytes)
    return {.reason = sys::format("it is over {}", sys::size_text(ContentStore::most_merged_bytes))};
  const mode_t mode = !base.exists() ? host.mode : host.mode ^ ((base.mode ^ drafted.mode) & ~(base.mode ^ host.mode));
  const std::string base_text = store.text_of(base);
  // One side may only have changed the mode, which works for binary files too.
  for (const auto& [same, other] : {std::pair(&host, &drafted), std::pair(&drafted, &host)}) {
    if (base.exists() && same->size == base.size && store.text_of(*same) == base_text)
      return {clean, store.add_text(store.text_of(*other), mode)};
  }
  Workbench::put("base", base_text);
  bench.put("host", host);
  bench.put("draft", drafted);
  const auto [status, text] = bench.git({{"merge-file", "--stdout", "host", "base", "draft"}});
  // Otherwise the status counts the conflicts.
  if (status > 127) return {.reason = "it is binary"};
  return {status == 0 ? clean : has_markers, store.add_text(text, mode)};
}

}  // namespace hutch::changes
