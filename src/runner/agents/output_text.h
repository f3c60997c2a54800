#pragma once

#include <boost/json/object.hpp>
#include <string>

// A command's output is bytes, and JSON holds only text.
namespace hutch::runner {

// Sets `name` to the bytes as text. If they are not UTF-8, `name`_base64 holds them exactly too.
void put_bytes(boost::json::object& into, const std::string& name, std::string_view bytes);
std::string get_bytes(const boost::json::object& from, const std::string& name);

// How many bytes at the end may be the start of a character whose rest is still to come.
size_t unfinished_tail(std::string_view bytes);

}  // namespace hutch::runner
