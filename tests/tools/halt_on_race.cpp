// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer looks for these names.
extern "C" {

__attribute__((visibility("default"))) const char* __tsan_default_options() { return "halt_on_error=1"; }
}
// NOLINTEND(bugprone-reserved-identifier)
