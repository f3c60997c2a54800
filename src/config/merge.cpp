#include "config/merge.h"

#include <algorithm>
#include <deque>
#include <set>

#include "config/options.h"
#include "config/project_profile.h"
#include "config/session.h"
#include "sys/error.h"
#include "sys/path.h"

namespace hutch::config {
namespace {

constexpr size_t max_include_depth = 32;

struct Loaded {
  Profile profile;
  ProfileText source;
  std::set<const Loaded*> included;  // Directly or not.
  size_t rank = 0;                   // A saved profile beats all others, and a later one an earlier.
};

class ProfileSet {
 public:
  explicit ProfileSet(const Caller& caller) : caller_(caller) {}

  const Loaded& load(const std::string& reference, const sys::Path& asking_file = {}) {
    const ProfileText source = find_profile(reference, caller_, asking_file);
    const std::string identity = source.file.empty() ? source.name : source.file.text();
    if (sys::contains(open_, identity) || open_.size() >= max_include_depth) {
      throw sys::Error(
          sys::format("profiles include each other in a cycle, or too deeply: {} -> {}; remove one include",
                      sys::join(open_, " -> "), identity));
    }
    if (const auto known = by_identity_.find(identity); known != by_identity_.end()) return *known->second;
    Loaded loaded{.profile = parse_profile(source), .source = source};
    open_.push_back(identity);
    for (const auto& include : loaded.profile.includes) {
      const Loaded& inner = load(include, source.file);
      loaded.included.insert(&inner);
      loaded.included.insert(inner.included.begin(), inner.included.end());
    }
    open_.pop_back();
    if (is_saved_profile(caller_, source.file)) loaded.rank = all.size() + 1;
    return *(by_identity_[identity] = &all.emplace_back(std::move(loaded)));
  }

  const Loaded& base() {
    const Loaded* chosen = nullptr;
    for (const auto& candidate : all) {
      const auto extends_it = [&](const Loaded& other) {
        return other.profile.is_base && other.included.contains(&candidate);
      };
      if (!candidate.profile.is_base || std::ranges::any_of(all, extends_it)) continue;
      if (chosen != nullptr) {
        throw sys::Error(sys::format("a run has one base, but both {} and {} are bases; name only one",
                                     chosen->profile.name, candidate.profile.name));
      }
      chosen = &candidate;
    }
    return chosen != nullptr ? *chosen : load("workspace");
  }

  std::deque<Loaded> all;

 private:
  const Caller& caller_;
  Strings open_;
  std::map<std::string, const Loaded*> by_identity_;
};

template <class Value>
struct Claim {
  Value value;
  Origin origin;
  const Loaded* owner;  // Null for a flag.
};

// The claim that beats the others. `same` says whether two that don't beat each other agree.
template <class Value, class Same>
const Claim<Value>& decide(std::string_view key, const std::vector<Claim<Value>>& claims, Same same) {
  const Claim<Value>* winner = &claims.front();
  bool has_winner = false;
  for (const auto& claim : claims) {
    const auto beats_it = [&](const Claim<Value>& other) {
      return claim.owner != nullptr && (other.owner == nullptr || other.owner->rank > claim.owner->rank ||
                                        other.owner->included.contains(claim.owner));
    };
    if (std::ranges::any_of(claims, beats_it)) continue;
    if (has_winner && !same(winner->value, claim.value)) {
      throw sys::Error(
          sys::format("{} and {} disagree about {}; set it once, or decide it in a profile that includes both",
                      winner->origin.text, claim.origin.text, key));
    }
    if (!std::exchange(has_winner, true) || claim.origin < winner->origin) winner = &claim;
  }
  return *winner;
}

// Some flags are shorthand for another key.
Setting spelled_out(Setting flag) {
  if (flag.key == Key::draft) {
    flag.key = Key::project_mode;
    flag.value = "draft";
  } else if (flag.key == Key::no_ask || flag.key == Key::no_undo) {
    flag.key = flag.key == Key::no_ask ? Key::ask : Key::undo;
    flag.value = "false";
  } else if (const size_t equals = flag.value.find('='); flag.key == Key::env_pass && equals != std::string::npos) {
    flag.key = Key::env_set;
    flag.entry = flag.value.substr(0, equals);
    flag.value.erase(0, equals + 1);
  }
  return flag;
}

std::string name_of(const Setting& setting) {
  const Option& option = option_for(setting.key);
  const std::string_view key = option.profile_key.empty() ? option.flag : option.profile_key;
  return option.type == Option::Type::table ? sys::format("{}.{}", key, setting.entry) : std::string(key);
}

}  // namespace

Setting Setting::flag(Key key, std::string value) {
  return {.key = key, .value = std::move(value), .origin = Origin::flag(sys::format("--{}", option_for(key).flag))};
}

MergedSettings merge_settings(const std::vector<Setting>& flags, const Caller& caller) {
  MergedSettings merged;
  ProfileSet set(caller);
  for (const auto& flag : flags) {
    if (flag.key != Key::profile || !flag.server.empty()) continue;
    const std::string& name = set.load(flag.value).profile.name;
    if (!sys::contains(merged.profiles, name)) merged.profiles.push_back(name);
  }
  merged.base = set.base().profile.name;
  if (!sys::contains(merged.profiles, merged.base)) merged.profiles.insert(merged.profiles.begin(), merged.base);

  std::map<std::tuple<Key, std::string, std::string>, std::vector<Claim<Setting>>> scalars;
  std::map<std::string, std::vector<Claim<RelaySpec>>> relays;
  const auto add = [&](const Setting& setting, const Loaded* owner) {
    if (option_for(setting.key).type == Option::Type::list) {
      merged.settings.push_back(setting);
    } else {
      scalars[{setting.key, setting.entry, setting.server}].push_back({setting, setting.origin, owner});
    }
  };
  for (const auto& loaded : set.all) {
    const Profile& profile = loaded.profile;
    if (!profile.file.empty()) merged.files.push_back(profile.file);
    for (Setting setting : profile.settings) {
      setting.origin.is_saved = loaded.rank > 0;
      add(setting, &loaded);
    }
    if (profile.setup) merged.setups.emplace_back(*profile.setup, Origin::profile(profile.name));
    for (const auto& relay : profile.relays)
      relays[relay.name].push_back({relay, Origin::profile(profile.name), &loaded});
  }
  for (const auto& flag : flags) add(spelled_out(flag), nullptr);

  const auto same_value = [](const Setting& a, const Setting& b) { return a.value == b.value; };
  for (const auto& [key, claims] : scalars)
    merged.settings.push_back(decide(name_of(claims[0].value), claims, same_value).value);
  for (const auto& [name, claims] : relays) {
    const auto& winner = decide("relay." + name, claims, std::equal_to<>());
    merged.relays.emplace_back(winner.value, winner.origin);
  }
  std::ranges::sort(merged.settings);
  return merged;
}

Strings command_of(const std::string& profile, const Caller& caller) {
  ProfileSet set(caller);
  set.load(profile);
  Strings command;
  for (const auto& loaded : set.all) {  // A profile comes after those that it includes.
    if (!loaded.profile.command.empty()) command = loaded.profile.command;
  }
  return command;
}

std::optional<SessionSpec> session_of(const std::string& profile, const Caller& caller) {
  ProfileSet set(caller);
  set.load(profile);
  for (auto loaded = set.all.rbegin(); loaded != set.all.rend(); ++loaded) {
    if (auto session = session_in(loaded->source)) return session;
  }
  return std::nullopt;
}

}  // namespace hutch::config
