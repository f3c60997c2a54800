#include "policy/policy.h"

#include <algorithm>
#include <deque>
#include <set>

#include "policy/options.h"
#include "sys/error.h"
#include "sys/path.h"

namespace hutch::policy {
namespace {

constexpr size_t max_include_depth = 32;

struct Loaded {
  Profile profile;
  std::set<const Loaded*> included;  // Directly or not.
};

class ProfileSet {
 public:
  explicit ProfileSet(const Caller& caller) : caller_(caller) {}

  const Loaded& load(const std::string& reference, const std::string& asking_file = "") {
    const std::string directory = asking_file.empty() ? caller_.directory : sys::parent_path(asking_file);
    const ProfileText source = find_profile(reference, caller_, directory, asking_file);
    const std::string identity = source.file.empty() ? source.name : source.file;
    if (sys::contains(open_, identity) || open_.size() >= max_include_depth) {
      throw sys::Error("profiles include each other in a cycle, or too deeply: " + sys::join(open_, " -> ") + " -> " +
                       identity + "; remove one include");
    }
    if (const auto known = by_identity_.find(identity); known != by_identity_.end()) return *known->second;
    Loaded loaded{.profile = parse_profile(source)};
    open_.push_back(identity);
    for (const auto& include : loaded.profile.includes) {
      const Loaded& inner = load(include, source.file);
      loaded.included.insert(&inner);
      loaded.included.insert(inner.included.begin(), inner.included.end());
    }
    open_.pop_back();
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
        throw sys::Error("a run has one base, but both " + chosen->profile.name + " and " + candidate.profile.name +
                         " are bases; name only one");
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
  const Loaded* owner;  // Null for a flag.
};

// The claim that beats the others. `same` says whether two that don't beat each other agree.
template <class Value, class Same>
Value decide(const std::string& key, const std::vector<Claim<Value>>& claims, Same same) {
  const Value* winner = nullptr;
  for (const auto& claim : claims) {
    const auto beats_it = [&](const Claim<Value>& other) {
      return claim.owner != nullptr && (other.owner == nullptr || other.owner->included.contains(claim.owner));
    };
    if (std::ranges::any_of(claims, beats_it)) continue;
    if (winner != nullptr && !same(*winner, claim.value)) {
      throw sys::Error(winner->origin + " and " + claim.value.origin + " disagree about " + key +
                       "; set it once, or decide it in a profile that includes both");
    }
    winner = &claim.value;
  }
  return *winner;
}

bool is_list(const std::string& key) {
  const auto options = policy_options();
  const auto option = std::ranges::find(options, key, &Option::key);
  return key == "forbid" || (option != options.end() && option->type == Option::Type::list);
}

// Two flags are shorthand for another key.
Setting spelled_out(Setting flag) {
  if (flag.key == "draft") {
    flag.key = "files.project";
    flag.value = "draft";
  } else if (const size_t equals = flag.value.find('='); flag.key == "env.pass" && equals != std::string::npos) {
    flag.key = "env.set." + flag.value.substr(0, equals);
    flag.value.erase(0, equals + 1);
  }
  return flag;
}

}  // namespace

Policy::Policy(const std::vector<Setting>& flags, const Caller& caller) {
  ProfileSet set(caller);
  for (const auto& flag : flags) {
    if (flag.key == "profile") profiles.push_back(set.load(flag.value).profile.name);
  }
  base = set.base().profile.name;
  if (!sys::contains(profiles, base)) profiles.insert(profiles.begin(), base);

  std::map<std::string, std::vector<Claim<Setting>>> scalars;
  std::map<std::string, std::vector<Claim<RelaySpec>>> relay_claims;
  const auto add = [&](const Setting& setting, const Loaded* owner) {
    if (is_list(setting.key)) {
      settings_.push_back(setting);
    } else {
      scalars[setting.key].push_back({setting, owner});
    }
  };
  for (const auto& loaded : set.all) {
    if (!loaded.profile.file.empty()) files.push_back(loaded.profile.file);
    for (const auto& setting : loaded.profile.settings) add(setting, &loaded);
    for (const auto& relay : loaded.profile.relays) relay_claims[relay.name].push_back({relay, &loaded});
  }
  for (const auto& flag : flags) add(spelled_out(flag), nullptr);
  for (const auto& [key, claims] : scalars) {
    settings_.push_back(decide(key, claims, [](const auto& a, const auto& b) { return a.value == b.value; }));
  }
  for (const auto& [name, claims] : relay_claims) {
    relays.push_back(
        decide("relay." + name, claims, [](const auto& a, const auto& b) { return a.values == b.values; }));
  }
  for (const auto& forbidden : list("forbid")) {
    if (!sys::contains({"network", "nested", "containers", "sockets", "devices"}, forbidden.value)) {
      throw sys::Error("cannot forbid '" + forbidden.value + "' (from " + forbidden.origin +
                       "); use network, nested, containers, sockets or devices");
    }
  }
}

std::vector<Setting> Policy::list(std::string_view key) const {
  std::vector<Setting> found;
  std::ranges::copy_if(settings_, std::back_inserter(found),
                       [&](const Setting& setting) { return setting.key == key; });
  return found;
}

std::optional<Setting> Policy::scalar(std::string_view key) const {
  const auto found = std::ranges::find(settings_, key, &Setting::key);
  return found == settings_.end() ? std::nullopt : std::optional(*found);
}

std::vector<Setting> Policy::table(std::string_view key) const {
  const std::string prefix = std::string(key) + ".";
  std::vector<Setting> found;
  for (const auto& setting : settings_) {
    if (setting.key.starts_with(prefix)) found.emplace_back(setting).key.erase(0, prefix.size());
  }
  return found;
}

std::optional<Setting> Policy::enabled(std::string_view key) const {
  const auto setting = scalar(key);
  return setting && setting->value == "true" ? setting : std::nullopt;
}

void Policy::check_permitted(std::string_view feature, const Setting& asker, std::string_view fix) const {
  for (const auto& forbidden : list("forbid")) {
    if (forbidden.value != feature) continue;
    throw sys::Error(forbidden.origin + " forbids " + forbidden.value + ", which " + asker.origin +
                     " asks for; drop one of them" + std::string(fix));
  }
}

}  // namespace hutch::policy
