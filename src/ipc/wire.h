#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "sys/error.h"

// The encoding of messages between hutch's own processes. It carries arbitrary bytes, which JSON
// can't, and is never stored. A struct joins in with `void fields(auto& each) { each(a, b); }`.
namespace hutch::ipc {

// Processes of different versions refuse each other, so raise this with any change to a message.
constexpr uint8_t wire_version = 10;

class WireWriter {
 public:
  void operator()(const auto&... values) { (put(values), ...); }
  std::string take() { return std::move(bytes_); }

 private:
  void put(const std::string& text) {
    put(static_cast<uint32_t>(text.size()));
    bytes_ += text;
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(static_cast<uint32_t>(items.size()));
    for (const auto& item : items) put(item);
  }
  template <class T>
  void put(const std::map<std::string, T>& items) {
    put(static_cast<uint32_t>(items.size()));
    for (const auto& [key, value] : items) (*this)(key, value);
  }
  template <class T>
  void put(const std::optional<T>& item) {
    put(item.has_value());
    if (item) put(*item);
  }
  template <class T, class U>
  void put(const std::pair<T, U>& items) {
    (*this)(items.first, items.second);
  }
  template <class T>
  void put(const T& value) {
    if constexpr (requires(T& other) { other.fields(*this); }) {
      const_cast<T&>(value).fields(*this);
    } else if constexpr (!std::is_empty_v<T>) {
      static_assert(std::is_trivially_copyable_v<T>);
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
  }

  std::string bytes_;
};

class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}
  void operator()(auto&... values) { (get(values), ...); }

 private:
  static constexpr uint32_t most_reserved = 256;  // A count can lie.

  std::string_view take(size_t size) {
    if (size > rest_.size()) throw sys::Error("a control message is cut short");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  uint32_t length() {
    uint32_t size = 0;
    get(size);
    return size;
  }
  void get(bool& flag) { flag = take(1)[0] != 0; }
  void get(std::string& text) { text = take(length()); }
  template <class T>
  void get(std::vector<T>& items) {
    const uint32_t count = length();
    items.reserve(std::min(count, most_reserved));
    for (uint32_t left = count; left > 0; --left) get(items.emplace_back());
  }
  template <class T>
  void get(std::map<std::string, T>& items) {
    for (uint32_t left = length(); left > 0; --left) {
      std::string key;
      get(key);
      get(items[key]);
    }
  }
  template <class T>
  void get(std::optional<T>& item) {
    if (take(1)[0] != 0) get(item.emplace());
  }
  template <class T, class U>
  void get(std::pair<T, U>& items) {
    (*this)(items.first, items.second);
  }
  template <class T>
  void get(T& value) {
    if constexpr (requires { value.fields(*this); }) {
      value.fields(*this);
    } else if constexpr (!std::is_empty_v<T>) {
      take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    }
  }

  std::string_view rest_;
};

}  // namespace hutch::ipc
