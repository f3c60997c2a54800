// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer looks for these names.
extern "C" {

// A runner that keeps its agents exits without joining its threads.
__attribute__((visibility("default"))) const char* __tsan_default_options() {
  return "halt_on_error=1 report_thread_leaks=0";
}
}
// NOLINTEND(bugprone-reserved-identifier)
