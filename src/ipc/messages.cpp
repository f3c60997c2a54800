#include "ipc/messages.h"

#include "ipc/wire.h"

namespace hutch::ipc {
namespace {

template <size_t index = 0>
Message blank_message(size_t wanted) {
  if constexpr (index == std::variant_size_v<Message>) {
    throw sys::Error("a control message is of an unknown kind");
  } else {
    return wanted == index ? Message(std::in_place_index<index>) : blank_message<index + 1>(wanted);
  }
}

}  // namespace

std::string encode(const Message& message) {
  WireWriter writer;
  writer(wire_version, static_cast<uint8_t>(message.index()));
  std::visit(writer, message);
  return writer.take();
}

Message decode(std::string_view bytes) {
  WireReader reader(bytes);
  uint8_t version = 0;
  uint8_t index = 0;
  reader(version, index);
  if (version != wire_version) {
    throw sys::Error("the other side is another release of hutch; use the same release for both");
  }
  Message message = blank_message(index);
  std::visit(reader, message);
  return message;
}

}  // namespace hutch::ipc
