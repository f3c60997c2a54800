#include "runner/e2b/framing.h"

#include <algorithm>
#include <boost/beast/core/string.hpp>
#include <boost/beast/http/rfc7230.hpp>
#include <cstring>

#include "runner/api/api_error.h"
#include "sys/text.h"

namespace hutch::runner::e2b {
namespace {

constexpr size_t envelope_head_bytes = 5;

[[noreturn]] void refuse_framing(const std::string& why) { throw ApiError(400, "bad_request", why); }

[[noreturn]] void refuse_size() {
  throw ApiError(413, "too_large",
                 sys::format("a message is over the limit of {} bytes; send it in parts", max_call_bytes));
}

std::string parameter_of(std::string_view field, std::string_view name) {
  const size_t start = field.find(';');
  if (start == std::string_view::npos) return "";
  for (const auto& [key, value] : boost::beast::http::param_list(field.substr(start))) {
    if (boost::beast::iequals(key, name)) return value;
  }
  return "";
}

}  // namespace

std::string envelope(std::string_view message, bool is_end) {
  std::string frame(1, is_end ? '\2' : '\0');
  for (const int shift : {24, 16, 8, 0}) frame += static_cast<char>(message.size() >> shift);
  return frame.append(message);
}

void EnvelopeReader::feed(std::string_view bytes, const Sink& each) {
  std::string_view rest = pending_.append(bytes);
  while (rest.size() >= envelope_head_bytes) {
    size_t size = 0;
    for (const char byte : rest.substr(1, 4)) size = (size << 8) | static_cast<unsigned char>(byte);
    if (rest[0] != 0 && rest[0] != 1) refuse_framing("the body is not a stream of Connect's envelopes");
    if (size > max_call_bytes) refuse_size();
    if (rest.size() < envelope_head_bytes + size) break;
    const std::string_view message = rest.substr(envelope_head_bytes, size);
    rest[0] == 1 ? each(unpacked(message)) : each(message);
    rest.remove_prefix(envelope_head_bytes + size);
  }
  pending_.erase(0, pending_.size() - rest.size());
}

void EnvelopeReader::finish() const {
  if (!pending_.empty()) refuse_framing("the last message is cut short");
}

Gzip::Gzip(Way way) : way_(way) {
  constexpr int with_gzip_header = 16 + MAX_WBITS;
  const int code = way == Way::pack
                       ? deflateInit2(&stream_, Z_BEST_SPEED, Z_DEFLATED, with_gzip_header, 8, Z_DEFAULT_STRATEGY)
                       : inflateInit2(&stream_, with_gzip_header);
  if (code != Z_OK) throw std::bad_alloc();
}

Gzip::~Gzip() { way_ == Way::pack ? ::deflateEnd(&stream_) : ::inflateEnd(&stream_); }

void Gzip::run(std::string_view bytes, int flush, const Sink& sink) {
  stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream_.avail_in = bytes.size();
  std::array<char, 65536> block;
  do {
    if (has_ended_ && stream_.avail_in == 0) return;
    if (has_ended_) ::inflateReset(&stream_);  // A file may be several streams in a row.
    stream_.next_out = reinterpret_cast<Bytef*>(block.data());
    stream_.avail_out = block.size();
    const int code = way_ == Way::pack ? ::deflate(&stream_, flush) : ::inflate(&stream_, flush);
    if (code != Z_OK && code != Z_STREAM_END && code != Z_BUF_ERROR) refuse_framing("the body is not valid gzip");
    has_ended_ = code == Z_STREAM_END;
    if (stream_.avail_out < block.size()) sink({block.data(), block.size() - stream_.avail_out});
  } while (stream_.avail_in > 0 || stream_.avail_out == 0);
}

void Gzip::finish(const Sink& sink) {
  if (way_ == Way::pack) run("", Z_FINISH, sink);
  if (!has_ended_) refuse_framing("the gzip stream is cut short");
}

std::string unpacked(std::string_view packed) {
  std::string text;
  const Sink keep = [&](std::string_view piece) {
    if (text.append(piece).size() > max_call_bytes) refuse_size();
  };
  Gzip gzip(Gzip::Way::unpack);
  gzip.feed(packed, keep);
  gzip.finish(keep);
  return text;
}

FormReader::FormReader(const std::string& content_type, std::function<void(const Part&)> on_part, Sink on_data)
    : delimiter_("\r\n--" + parameter_of(content_type, "boundary")),
      on_part_(std::move(on_part)),
      on_data_(std::move(on_data)) {
  if (delimiter_.size() < 5 || delimiter_.size() > 74)
    refuse_framing("a form's Content-Type needs a boundary of 1 to 70 characters");
}

void FormReader::feed(std::string_view bytes) {
  std::string_view rest = pending_.append(bytes);
  while (place_ != Place::epilogue && (place_ == Place::head ? read_head(rest) : read_data(rest))) {
  }
  pending_.erase(0, pending_.size() - (place_ == Place::epilogue ? 0 : rest.size()));
}

bool FormReader::read_data(std::string_view& rest) {
  const auto* found =
      static_cast<const char*>(::memmem(rest.data(), rest.size(), delimiter_.data(), delimiter_.size()));
  const size_t size =
      found != nullptr ? found - rest.data() : rest.size() - std::min(rest.size(), delimiter_.size() - 1);
  if (place_ == Place::data && size > 0) on_data_(rest.substr(0, size));
  rest.remove_prefix(size + (found != nullptr ? delimiter_.size() : 0));
  if (found != nullptr) place_ = Place::head;
  return found != nullptr;
}

bool FormReader::read_head(std::string_view& rest) {
  constexpr size_t max_head_bytes = 16384;
  if (rest.starts_with("--")) place_ = Place::epilogue;
  const size_t end = rest.substr(0, max_head_bytes).find("\r\n\r\n");
  if (place_ == Place::epilogue || (end == std::string_view::npos && rest.size() < max_head_bytes)) return false;
  if (end == std::string_view::npos) refuse_framing("the header of a form's part is over 16 KiB");
  Part part;
  for (const auto& line : sys::split(rest.substr(0, end), '\n')) {
    if (sys::lowercase(line).starts_with("content-disposition:"))
      part = {parameter_of(sys::trim(line), "name"), parameter_of(sys::trim(line), "filename")};
  }
  rest.remove_prefix(end + 4);
  place_ = Place::data;
  on_part_(part);
  return true;
}

void FormReader::finish() const {
  if (place_ != Place::epilogue) refuse_framing("the form is cut short");
}

}  // namespace hutch::runner::e2b
