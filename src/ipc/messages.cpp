#include "ipc/channel.h"
#include "ipc/engine_messages.h"
#include "ipc/reader_messages.h"
#include "ipc/watch_messages.h"
#include "ipc/wire.h"

namespace hutch::ipc {
namespace {

template <class Variant, size_t index = 0>
Variant blank_message(size_t wanted) {
  if constexpr (index == std::variant_size_v<Variant>) {
    throw sys::Error("a control message is of an unknown kind");
  } else {
    return wanted == index ? Variant(std::in_place_index<index>) : blank_message<Variant, index + 1>(wanted);
  }
}

}  // namespace

template <class Variant>
std::string encode(const Variant& message) {
  WireWriter writer;
  writer(wire_version, static_cast<uint8_t>(message.index()));
  std::visit(writer, message);
  return writer.take();
}

template <class Variant>
Variant decode(std::string_view bytes) {
  WireReader reader(bytes);
  uint8_t version = 0;
  uint8_t index = 0;
  reader(version, index);
  if (version != wire_version) {
    throw sys::Error("the other side is another release of hutch; use the same release for both");
  }
  auto message = blank_message<Variant>(index);
  std::visit(reader, message);
  return message;
}

template std::string encode(const InitMessage&);
template InitMessage decode(std::string_view);
template std::string encode(const SpawnMessage&);
template SpawnMessage decode(std::string_view);
template std::string encode(const SessionMessage&);
template SessionMessage decode(std::string_view);
template std::string encode(const AnswerMessage&);
template AnswerMessage decode(std::string_view);
template std::string encode(const SocketMessage&);
template SocketMessage decode(std::string_view);
template std::string encode(const BrokerMessage&);
template BrokerMessage decode(std::string_view);
template std::string encode(const GatewayMessage&);
template GatewayMessage decode(std::string_view);
template std::string encode(const ControlMessage&);
template ControlMessage decode(std::string_view);
template std::string encode(const ViewerMessage&);
template ViewerMessage decode(std::string_view);
template std::string encode(const KeeperMessage&);
template KeeperMessage decode(std::string_view);
template std::string encode(const EngineMessage&);
template EngineMessage decode(std::string_view);
template std::string encode(const ReaderMessage&);
template ReaderMessage decode(std::string_view);
template std::string encode(const MountWatchMessage&);
template MountWatchMessage decode(std::string_view);
template std::string encode(const CoverMessage&);
template CoverMessage decode(std::string_view);
template std::string encode(const HelperMessage&);
template HelperMessage decode(std::string_view);
template std::string encode(const WatchMessage&);
template WatchMessage decode(std::string_view);

}  // namespace hutch::ipc
