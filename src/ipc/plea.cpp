#include "ipc/plea.h"

#include "plan/editor.h"
#include "plan/names.h"
#include "sys/error.h"
#include "sys/format.h"

namespace hutch::ipc {

// Each field is NAME=VALUE, and ends in a NUL.
std::string Plea::packet() const {
  if (checkpoint) {
    const char* mark = turn == Turn::begins ? "begins=" : turn == Turn::ends ? "ends=" : "";
    return "checkpoint=" + *checkpoint + '\0' + mark + prompt.substr(0, max_prompt_bytes) + '\0';
  }
  if (opens_dialog) return std::string("dialog=") + '\0';
  if (!link.empty()) return "link=" + link + '\0';
  std::string text = "reason=" + reason + '\0';
  for (const auto& grant : grants) text += sys::format("{}={}", grant.flag(), grant.value) + '\0';
  return text;
}

Plea Plea::parse(std::string_view packet) {
  if (packet.starts_with("dialog=")) return {.opens_dialog = true};
  Plea plea;
  if (constexpr std::string_view field = "checkpoint="; packet.starts_with(field)) {
    plea.checkpoint = packet.substr(field.size(), packet.find('\0') - field.size());
    if (!plea.checkpoint->empty()) plan::check_name(*plea.checkpoint, "label");
    for (const auto& more : sys::split(packet, '\0')) {
      if (more.starts_with("ends=")) plea.turn = Turn::ends;
      if (!more.starts_with("begins=")) continue;
      plea.turn = Turn::begins;
      plea.prompt = sys::as_utf8(more.substr(more.find('=') + 1, max_prompt_bytes));
    }
    return plea;
  }
  if (constexpr std::string_view field = "link="; packet.starts_with(field)) {
    plea.link = packet.substr(field.size(), packet.find('\0') - field.size());
    plan::Link::parse(plea.link);
    return plea;
  }
  for (const auto& field : sys::split(packet, '\0')) {
    const size_t equals = field.find('=');
    const std::string value = field.substr(equals + 1);
    if (field.starts_with("reason=")) {
      if (value.size() > max_reason_bytes)
        throw sys::Error(sys::format("the reason is over {} bytes; shorten it", max_reason_bytes));
      plea.reason = sys::printable(value);
      continue;
    }
    auto grant = plan::Grant::of(field.substr(0, equals), value);
    if (!grant || value.size() > max_value_bytes || !sys::is_plain_text(value)) {
      throw sys::Error(
          sys::format("a request takes a host, port or path, with plain values of at most {} bytes", max_value_bytes));
    }
    if (grant->is_path() && !value.starts_with('/')) throw sys::Error("a requested path must be absolute");
    if (grant->is_path()) grant->value = sys::normal_path(value);
    plea.grants.push_back(std::move(*grant));
  }
  if (plea.grants.empty() || plea.grants.size() > max_grants)
    throw sys::Error(sys::format("a request takes 1 to {} options, such as --ro PATH or --allow HOST", max_grants));
  return plea;
}

}  // namespace hutch::ipc
