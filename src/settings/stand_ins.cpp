#include "settings/stand_ins.h"

#include <algorithm>
#include <boost/json/parse.hpp>

#include "ipc/readers.h"
#include "plan/json.h"
#include "settings/guarded_io.h"

namespace hutch::settings {
namespace {

boost::json::object members_of(std::string_view text) {
  boost::system::error_code error;
  const boost::json::value value = boost::json::parse(text, error);
  return value.is_object() ? value.get_object() : boost::json::object();
}

// The stand-in, with what tells one login's from another's.
std::string_view mark_in(std::string_view text) {
  return text.substr(std::min(text.find(plan::secret_stand_in), text.size()), plan::secret_stand_in.size() + 9);
}

}  // namespace

bool holds_stand_ins(std::string_view text) { return !mark_in(text).empty(); }

bool has_own_login(std::string_view text, std::string_view stand_ins) {
  const auto own = members_of(text);
  return !holds_stand_ins(text) &&
         std::ranges::any_of(members_of(stand_ins), [&](const auto& member) { return own.contains(member.key()); });
}

std::optional<std::string> with_stand_ins(std::string_view text, std::string_view stand_ins) {
  auto members = members_of(stand_ins);
  for (const auto& member : members_of(text)) {
    if (member.value().is_object() && !holds_stand_ins(plan::json_line(member.value())))
      members.emplace(member.key(), member.value());
  }
  return members.empty() ? std::nullopt : std::optional(plan::json_line(members));
}

void place_stand_ins(const plan::LoginFile& file) {
  const std::string text = read_exactly(file.store).value_or("");
  if (mark_in(text) == mark_in(file.stand_ins)) return;
  if (!file.spare.empty()) replace_entry(make_parent_of(file.spare).get(), file.spare.name(), text, 0600);
  const sys::Fd directory = make_parent_of(file.store);
  if (const auto joined = ipc::Readers::confined().ask(ipc::AddStandIns{text, file.stand_ins}).text) {
    replace_entry(directory.get(), file.store.name(), *joined, 0600);
  } else {
    ::unlinkat(directory.get(), file.store.name().c_str(), 0);
  }
}

}  // namespace hutch::settings
