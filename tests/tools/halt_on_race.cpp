// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer looks for these names.
extern "C" {

__attribute__((visibility("default"))) const char* __tsan_default_options() { return "halt_on_error=1"; }

// The NATS client reads and writes one TLS session from two threads. hutch's own TLS stays on one.
__attribute__((visibility("default"))) const char* __tsan_default_suppressions() {
  return "race:libssl.so\nrace:libcrypto.so";
}
}
// NOLINTEND(bugprone-reserved-identifier)
