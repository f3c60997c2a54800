// Linked into the sanitized hutch and hutch-engine. Many of their processes have no standard error, may open no file,
// and end with a status that nobody reads. So each copies what a sanitizer prints into a file that it mapped at its
// start, before it was confined, and that its forks share. scripts/isolated makes the file, and reads it last.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <filesystem>

namespace {

struct Reports {
  std::atomic<uint64_t> programs;  // That have mapped it.
  std::atomic<uint64_t> length;
  std::array<char, (1 << 20) - (2 * sizeof(uint64_t))> text;
};

Reports* reports = nullptr;

// The programs get no environment, so the file is in a folder above them. Inside a sandbox there is none.
[[gnu::constructor(101)]] void map_reports() {
  std::error_code error;
  for (auto path = std::filesystem::read_symlink("/proc/self/exe", error); path.has_relative_path();) {
    path = path.parent_path();
    const int file = ::open((path / "sanitizer-reports").c_str(), O_RDWR | O_CLOEXEC);
    if (file < 0) continue;
    void* memory = ::mmap(nullptr, sizeof(Reports), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED) std::abort();
    ::close(file);
    reports = static_cast<Reports*>(memory);
    ++reports->programs;
    return;
  }
}

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizers look for these names.
extern "C" {

// The search for leaks needs ptrace. A failed assertion of the standard library aborts. A confined process can't start
// the symbolizer, so scripts/isolated does.
const char* __asan_default_options() { return "detect_leaks=0 handle_abort=1 handle_sigill=1 symbolize=0"; }
const char* __ubsan_default_options() { return "print_stacktrace=1 symbolize=0"; }

// It calls nothing that ASan intercepts.
void __sanitizer_on_print(const char* text) {
  if (reports == nullptr) return;
  size_t size = 0;
  while (text[size] != '\0') ++size;
  for (uint64_t at = reports->length.fetch_add(size); *text != '\0' && at < reports->text.size(); ++at)
    reports->text[at] = *text++;
}

// ASan asks for the signal stack at each throw, and stops if it gets no answer. A reader's filter refuses the call.
int sigaltstack(const stack_t* wanted, stack_t* old) noexcept {
  const int saved = errno;
  const int result = static_cast<int>(::syscall(SYS_sigaltstack, wanted, old));
  if (result == 0 || errno != ENOSYS || wanted != nullptr) return result;
  *old = {.ss_flags = SS_DISABLE};
  errno = saved;
  return 0;
}
}
// NOLINTEND(bugprone-reserved-identifier)
#pragma GCC visibility pop
