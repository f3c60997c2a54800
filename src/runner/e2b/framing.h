#pragma once

#include <zlib.h>

#include <functional>
#include <optional>
#include <string>

// The ways in which E2B's protocol packs bytes. Each takes its input in pieces of any size, holds back only a bounded
// amount, and throws a 4xx for input that is wrong.
namespace hutch::runner::e2b {

using Sink = std::function<void(std::string_view)>;

constexpr size_t max_call_bytes = size_t{4} << 20;

// Connect's streams: a byte of flags, a length of four, and the message.
std::string envelope(std::string_view message, bool is_end = false);

class EnvelopeReader {
 public:
  void feed(std::string_view bytes, const Sink& each);
  void finish() const;

 private:
  std::string pending_;
};

class Gzip {
 public:
  enum class Way : uint8_t { pack, unpack };

  explicit Gzip(Way way);
  Gzip(const Gzip&) = delete;
  Gzip& operator=(const Gzip&) = delete;
  ~Gzip();

  void feed(std::string_view bytes, const Sink& sink) { run(bytes, Z_NO_FLUSH, sink); }
  void finish(const Sink& sink);

 private:
  void run(std::string_view bytes, int flush, const Sink& sink);

  Way way_;
  z_stream stream_{};
  bool has_ended_ = false;
};

// A whole message, of at most `max_call_bytes`.
std::string unpacked(std::string_view packed);

// multipart/form-data.
class FormReader {
 public:
  struct Part {
    std::string name;
    std::string file_name;
  };

  FormReader(const std::string& content_type, std::function<void(const Part&)> on_part, Sink on_data);
  void feed(std::string_view bytes);
  void finish() const;

 private:
  enum class Place : uint8_t { preamble, head, data, epilogue };

  // Each returns false if it needs more input.
  bool read_data(std::string_view& rest);
  bool read_head(std::string_view& rest);

  std::string delimiter_;
  std::function<void(const Part&)> on_part_;
  Sink on_data_;
  std::string pending_ = "\r\n";
  Place place_ = Place::preamble;
};

}  // namespace hutch::runner::e2b
