#pragma once

#include <set>

#include "planner/files/layout.h"
#include "planner/network/provider.h"

namespace hutch::planner {

struct Clouds {
  struct Relay {
    config::RelaySpec spec;  // With nothing left to look up.
    Provider provider;
    Origin origin;
  };

  std::vector<Relay> relays;
  std::vector<plan::Variable> variables;
  Strings withheld;          // Of the caller's variables.
  Steps steps;               // Files of stand-ins, for the clouds' libraries.
  bool has_own_way = false;  // The user has handed over the credentials, and opened the host.
};

// Turns each relay that lends the user's credentials for a cloud into plain ones, one for each region.
class CloudPlanner {
 public:
  CloudPlanner(const plan::NetworkPlan& network, const Layout& layout, Notes& notes)
      : network_(network), layout_(layout), notes_(notes) {}

  void add(const config::RelaySpec& asked, const AgentSetup& setup);
  Clouds finish() &&;

 private:
  class Way;

  bool is_left_to_user(const config::RelaySpec& asked, const AgentSetup& setup);
  void add_relay(Clouds::Relay relay);
  void add_aws_stand_ins(const Way& way);
  void add_google_stand_ins(const Way& way);
  void add_agents_variables(const Way& way);
  void set(const std::string& name, std::string_view value, const Way& way);

  const plan::NetworkPlan& network_;
  const Layout& layout_;
  Notes& notes_;
  Clouds result_;
  std::set<std::string> left_to_user_;  // Clouds.
  std::set<std::string> aws_profiles_;
  std::optional<Origin> aws_origin_;
  bool has_google_ = false;
};

}  // namespace hutch::planner
