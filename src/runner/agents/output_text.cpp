#include "runner/agents/output_text.h"

#include <bit>
#include <boost/json/value.hpp>

#include "http/base64.h"
#include "sys/text.h"

namespace hutch::runner {

void put_bytes(boost::json::object& into, const std::string& name, std::string_view bytes) {
  const std::string text = sys::as_utf8(bytes);
  into[name] = text;
  if (text != bytes) into[name + "_base64"] = http::to_base64(bytes);
}

std::string get_bytes(const boost::json::object& from, const std::string& name) {
  const auto* exact = from.if_contains(name + "_base64");
  if (exact == nullptr) return std::string(from.at(name).as_string());
  return http::from_base64(exact->as_string());
}

size_t unfinished_tail(std::string_view bytes) {
  for (size_t size = 1; size <= std::min<size_t>(3, bytes.size()); ++size) {
    const size_t length = std::countl_one(static_cast<unsigned char>(bytes[bytes.size() - size]));
    if (length != 1) return length > size && length <= 4 ? size : 0;
  }
  return 0;
}

}  // namespace hutch::runner
