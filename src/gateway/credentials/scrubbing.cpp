#include "gateway/credentials/scrubbing.h"

#include <algorithm>
#include <cstring>

#include "gateway/fields.h"
#include "plan/network_plan.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

// As JSON and URLs may spell it.
Strings spellings_of(const std::string& secret) {
  std::string in_json;
  std::string in_url;
  for (const char c : secret) {
    if (c == '/' || c == '"' || c == '\\') in_json += '\\';
    in_json += c;
    const auto byte = static_cast<unsigned char>(c);
    if (std::isalnum(byte) != 0 || c == '-' || c == '_' || c == '.' || c == '~') {
      in_url += c;
    } else {
      in_url += sys::format("%{:02X}", byte);
    }
  }
  return {secret, in_json, in_url};
}

std::string whole_frame(unsigned opcode, const std::string& payload) {
  const size_t size = payload.size();
  const std::string length = size < 126     ? big_endian(size, 1)
                             : size < 65536 ? '\x7E' + big_endian(size, 2)
                                            : '\x7F' + big_endian(size, 8);
  return big_endian(0x80 | opcode, 1) + length + payload;
}

}  // namespace

Scrubber::Scrubber(const Strings& secrets) {
  for (const auto& secret : secrets) {
    for (auto& form : secret.size() < least_secret_bytes ? Strings{} : spellings_of(secret)) {
      longest_ = std::max(longest_, form.size());
      if (!sys::contains(forms_, form)) forms_.push_back(std::move(form));
    }
  }
}

std::string Scrubber::scrubbed(std::string text) const {
  for (const auto& form : forms_) {
    char* const end = text.data() + text.size();
    for (char* at = text.data(); (at = static_cast<char*>(::memmem(at, end - at, form.data(), form.size()))) != nullptr;
         at += form.size()) {
      std::fill_n(at, form.size(), '-');
      plan::secret_stand_in.copy(at, form.size());
    }
  }
  return text;
}

std::string Scrubber::operator()(std::string_view bytes, bool is_last) {
  std::string text = scrubbed(std::move(held_.append(bytes)));
  size_t kept = 0;
  while (!is_last && kept < std::min(text.size(), longest_ - 1) &&
         static_cast<unsigned char>(text[text.size() - kept - 1]) >= ' ')
    ++kept;
  held_ = text.substr(text.size() - kept);
  text.resize(text.size() - kept);
  return text;
}

std::string WebSocketScrubber::operator()(std::string_view bytes, bool /*is_last*/) {
  std::string output;
  std::string_view rest = input_.append(bytes);
  for (;;) {
    bool is_cut = false;
    HeaderFields frame(rest, is_cut);
    const size_t flags = frame.number(1);
    const size_t short_size = frame.number(1);
    const size_t size_bytes = short_size == 126 ? 2 : short_size == 127 ? 8 : 0;
    const size_t size = size_bytes == 0 ? short_size : frame.number(size_bytes);
    if (is_cut) break;
    if ((flags & 0x70) != 0 || short_size > 127)
      throw sys::Error("the server sent a WebSocket frame that is compressed or masked");
    if (size > max_message_bytes - message_.size())
      throw sys::Error("the server sent a WebSocket message of over 64 MiB");
    const std::string_view payload = frame.take(size);
    if (is_cut) break;
    rest.remove_prefix(2 + size_bytes + size);

    const unsigned opcode = flags & 0x0F;
    if (opcode >= 8) {
      output += whole_frame(opcode, scrubber_.scrubbed(std::string(payload)));
      continue;
    }
    if (opcode != 0) opcode_ = opcode;
    message_ += payload;
    if ((flags & 0x80) != 0) output += whole_frame(opcode_, scrubber_.scrubbed(std::exchange(message_, {})));
  }
  input_.erase(0, input_.size() - rest.size());
  return output;
}

}  // namespace hutch::gateway
