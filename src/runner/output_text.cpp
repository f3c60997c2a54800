#include "runner/output_text.h"

#include <bit>
#include <boost/beast/core/detail/base64.hpp>
#include <boost/json/value.hpp>

#include "sys/text.h"

namespace hutch::runner {

namespace base64 = boost::beast::detail::base64;

std::string to_base64(std::string_view bytes) {
  std::string text(base64::encoded_size(bytes.size()), '\0');
  base64::encode(text.data(), bytes.data(), bytes.size());
  return text;
}

void put_bytes(boost::json::object& into, const std::string& name, std::string_view bytes) {
  const std::string text = sys::as_utf8(bytes);
  into[name] = text;
  if (text != bytes) into[name + "_base64"] = to_base64(bytes);
}

std::string get_bytes(const boost::json::object& from, const std::string& name) {
  const auto* exact = from.if_contains(name + "_base64");
  if (exact == nullptr) return std::string(from.at(name).as_string());
  const boost::json::string& text = exact->as_string();
  std::string bytes(text.size(), '\0');
  bytes.resize(base64::decode(bytes.data(), text.data(), text.size()).first);
  return bytes;
}

size_t unfinished_tail(std::string_view bytes) {
  for (size_t size = 1; size <= std::min<size_t>(3, bytes.size()); ++size) {
    const size_t length = std::countl_one(static_cast<unsigned char>(bytes[bytes.size() - size]));
    if (length != 1) return length > size && length <= 4 ? size : 0;
  }
  return 0;
}

}  // namespace hutch::runner
