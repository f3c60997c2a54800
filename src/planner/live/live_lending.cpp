#include "planner/live/live_lending.h"

#include <algorithm>

#include "planner/credentials/lending.h"
#include "planner/credentials/trust.h"
#include "planner/files/project.h"
#include "planner/image/image.h"
#include "planner/live/live_stores.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

class LiveLendingPlanner {
 public:
  LiveLendingPlanner(Policy policy, const plan::Plan& live, const Facts& facts)
      : live_(live),
        site_(make_site(policy, facts, live.project)),
        layout_(live.view.steps),
        checkout_(find_checkout(policy, site_, live.name, notes)) {
    policy.lending.sign.reset();
    policy.lending.ssh_keys.clear();
    lent = plan_lending(policy, site_, checkout_, live.network, layout_, notes);
  }

  // The remotes that were lent keep their places, by which the gateway and the broker know them.
  LiveLending add_to(plan::NetworkPlan& network) {
    for (const auto& file : lent.trusted) check_protected(file.path);
    plan::Lending next = lent.lending;
    const plan::Lending& before = live_.network.lending;
    next.remotes = before.remotes;
    for (const auto& remote : lent.lending.remotes) add_remote(next.remotes, remote);
    next.signer = before.signer;
    next.ssh_keys = before.ssh_keys;
    next.agent_socket = before.agent_socket;
    next.known_hosts = before.known_hosts;
    if (before.has_ssh_remote()) next.ssh_command = before.ssh_command;
    if (next.remotes.size() > before.remotes.size()) teach_git(next);
    for (const auto& listener : lent.listeners) {
      if (std::ranges::count(network.listeners, listener) == 0) network.listeners.push_back(listener);
    }
    std::ranges::stable_partition(network.listeners, [](const auto& listener) { return !listener.on_host(); });
    network.lending = std::move(next);
    return std::move(result_);
  }

  Notes notes;
  Lent lent;

 private:
  [[noreturn]] static void wait_for_new_run(const std::string& why) {
    throw sys::Error(
        sys::format("cannot lend git's credentials to a live sandbox: {}; start again with that option", why),
        plan::needs_new_run);
  }

  void check_protected(const Path& file) const {
    if (file != live_.network.lending.git_ca_file && layout_.can_write_host(file))
      wait_for_new_run("the command can write " + site_.caller.shown(file));
  }

  [[nodiscard]] const MountStep* generated(const Path& path) const { return generated_in(live_, path); }
  [[nodiscard]] std::string variable(std::string_view name) const { return variable_in(live_, name); }

  void add_remote(std::vector<plan::GitRemote>& remotes, plan::GitRemote remote) {
    if (const auto known = std::ranges::find(remotes, remote.url, &plan::GitRemote::url); known != remotes.end()) {
      known->takes_pushes = remote.takes_pushes;
      known->needs_naming = remote.needs_naming;
      return;
    }
    remote.is_lent_live = true;
    if (!remote.uses_ssh && !live_.network.intercepts(remote.host, remote.port))
      result_.new_hosts.push_back(remote.host);
    remotes.push_back(std::move(remote));
  }

  void teach_git(const plan::Lending& next) {
    const MountStep* users = generated(live_.home / ".gitconfig");
    if (live_.containers) wait_for_new_run("--containers has locked its mounts");
    if (users == nullptr || users->content.find(plan::live_git_config) == std::string::npos ||
        generated(Path(plan::limits_file)) == nullptr)
      wait_for_new_run("hutch does not write its git config");
    std::erase_if(lent.git_settings, [](const auto& item) { return item.value == plan::live_git_config; });
    if (lent.lending.has_ssh_remote()) teach_ssh();
    for (const auto& remote : next.remotes) {
      if (!remote.uses_ssh && remote.is_lent_live) teach_https(remote);
    }
    if (!result_.new_hosts.empty()) add_stores();
    const auto usual = site_.caller.environment.path("SSL_CERT_FILE");
    const Path file = !next.git_ca_file.empty() || !usual ? next.git_ca_file : site_.files.resolve(*usual).path;
    if (!file.empty()) {
      check_protected(file);
      result_.authorities = site_.files.read(file, 4 * sys::mebibyte).value_or("");
    }
    result_.git_config = git::config_text(lent.git_settings);
  }

  void teach_ssh() {
    const std::string command = std::ranges::find(lent.variables, "GIT_SSH_COMMAND", &plan::Variable::name)->value;
    if (variable("GIT_SSH_COMMAND") == command) return;
    const git::UserFiles user = git_user_files(site_);
    git::Config own(site_.files, user, checkout_.repository.value().common);
    own.read_repository_files();
    if (own.find("core.sshcommand") != nullptr || !variable("GIT_SSH_COMMAND").empty())
      wait_for_new_run("its git has an ssh command of its own");
    lent.git_settings.insert(lent.git_settings.end(),
                             {{.key = "core.sshcommand", .value = command}, {.key = "ssh.variant", .value = "ssh"}});
    const Path program = Path(plan::Asking::programs) / "hutch";
    if (std::ranges::count(live_.view.steps, program, &MountStep::target) > 0) return;
    attach(result_.view, layout_,
           {.target = program,
            .source = site_.facts.executable,
            .read_only = true,
            .purpose = Purpose::helper,
            .origin = origin_});
  }

  void teach_https(const plan::GitRemote& remote) {
    const sys::Address gateway = sys::Address::v4(plan::gateway_address);
    const std::string section = sys::format("http.https://{}:{}", remote.host, remote.port);
    lent.git_settings.push_back(
        {.key = section + ".proxy", .value = sys::format("http://{}:{}", gateway.text(), plan::git_proxy_port)});
    if (!live_.network.intercepts(remote.host, remote.port))
      lent.git_settings.push_back({.key = section + ".sslcainfo", .value = own_store_});
    lent.listeners.push_back({.role = plan::Listener::Role::proxy, .address = gateway, .port = plan::git_proxy_port});
  }

  // The variable beats git's config. And a git that waits for the user's answer has read its config already.
  void add_stores() {
    add_store(own_store_, "");
    const std::string named = variable("GIT_SSL_CAINFO");
    if (named.starts_with('/') && generated(Path(named)) != nullptr) {
      add_store(Path(named), "");
      return;
    }
    for (const std::string& spelled :
         named.empty() ? Strings(system_bundles.begin(), system_bundles.end()) : Strings{named}) {
      if (live_.image || !spelled.starts_with('/')) break;
      if (const Path path = site_.files.resolve(spelled).path; generated(path) != nullptr) {
        add_store(path, "");
        return;
      }
      if (const auto file = find_system_file(spelled, site_, layout_); file && file->can_be_covered) {
        add_store(file->path, file->content);
        return;
      }
    }
    if (!named.empty()) wait_for_new_run("its GIT_SSL_CAINFO names a file that hutch can't add to");
  }

  void add_store(const Path& path, std::string content) {
    attach(result_.view, layout_, store_step(live_, path, std::move(content), origin_));
  }

  const plan::Plan& live_;
  const Site site_;
  const Layout layout_;
  const Checkout checkout_;
  const Origin origin_ = Origin::hutch("git's credentials");
  const Path own_store_{lent_store};
  LiveLending result_;
};

}  // namespace

LiveLending plan_live_lending(const Policy& policy, plan::Plan& live, const Facts& facts, Strings& notes) {
  LiveLendingPlanner planner(policy, live, facts);
  const Strings& warnings = planner.notes.warnings;
  if (planner.lent.lending.remotes.empty()) {
    throw sys::Error("cannot lend git's credentials: " +
                     (warnings.empty() ? std::string("the project has no remote to use") : sys::join(warnings, "; ")));
  }
  notes.insert(notes.end(), warnings.begin(), warnings.end());
  plan::NetworkPlan network = live.network;
  LiveLending result = planner.add_to(network);
  live.network = std::move(network);
  return result;
}

std::vector<plan::UnlentRemote> find_unlent_remotes(Policy policy, const plan::Plan& live, const Facts& facts) try {
  if (policy.lending.git_asker() || !facts.files.exists(live.project / ".git")) return {};
  policy.lending.fetch = Origin::hutch();
  const LiveLendingPlanner planner(std::move(policy), live, facts);
  const bool has_proxy = std::ranges::count(live.process.environment, "HTTPS_PROXY", &plan::Variable::name) > 0;
  std::vector<plan::UnlentRemote> places;
  for (const auto& remote : planner.lent.lending.remotes) {
    places.push_back({rules::canonical_host(remote.host).value_or(remote.host),
                      remote.port == 0 ? uint16_t{22} : remote.port, has_proxy && !remote.uses_ssh});
  }
  return places;
} catch (const sys::Error&) {
  return {};
}

}  // namespace hutch::planner
