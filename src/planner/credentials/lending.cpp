#include "planner/credentials/lending.h"

#include <algorithm>
#include <set>

#include "plan/state_paths.h"
#include "planner/credentials/ssh_aliases.h"
#include "planner/image/image.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

std::string helper_command(std::string_view name) { return sys::format("{}/hutch {}", plan::Asking::programs, name); }

bool has_github_relay(const Policy& policy) {
  return std::ranges::any_of(policy.network.relays, [](const auto& relay) { return relay.value.is_github; });
}

class LendingPlanner {
 public:
  LendingPlanner(const Policy& policy, const Site& site, const Checkout& checkout, const plan::NetworkPlan& network,
                 const Layout& layout, Notes& notes)
      : policy_(policy), site_(site), checkout_(checkout), network_(network), layout_(layout), notes_(notes) {}

  Lent plan() {
    const Policy::Lending& asked = policy_.lending;
    lending_.search_path = sys::join(search_path_, ":");
    lending_.scratch = site_.caller.runtime_directory;
    if (asked.git_asker() || asked.sign)
      read_users_config(asked.sign ? *asked.sign : asked.git_asker().value_or(Origin()));
    if (const auto origin = asked.git_asker()) lend_remotes(*origin);
    if (asked.sign) lend_signing(*asked.sign);
    for (const auto& spec : asked.ssh_keys) lend_key(spec);
    if (!lending_.ssh_keys.empty()) lend_agent(lending_.ssh_keys[0].origin);
    if (!lending_.remotes.empty()) listen(plan::Listener::Role::lfs, plan::lfs_port);
    if (lending_.has_helpers()) listen(plan::Listener::Role::helper, plan::helper_port);
    if (has_github_relay(policy_)) teach_aliases();
    write_ssh_settings();
    return std::move(result_);
  }

 private:
  [[noreturn]] static void refuse(const Origin& origin, const std::string& why) {
    throw sys::Error(sys::format("cannot lend credentials for {}: {}", origin.text, why));
  }

  void need_gateway(const Origin& origin) const {
    if (!network_.isolated)
      refuse(origin, "it needs network isolation, or every local user could spend them; drop --host-network");
  }

  void need_helpers(const Origin& origin) {
    const MountStep& holder = layout_.cover(Path(plan::Asking::folder));
    if (holder.kind != MountStep::Kind::tmpfs)
      refuse(origin, sys::format("{} covers {}; grant less", holder.origin.text, plan::Asking::folder));
    result_.helper_asker = origin;
  }

  void listen(plan::Listener::Role role, uint16_t port) {
    result_.listeners.push_back({.role = role, .address = sys::Address::v4(plan::loopback_address), .port = port});
  }

  // What is run outside with the user's credentials must be the user's own.
  Path untouched(const std::string& file, const Origin& origin) const {
    const Resolved place = site_.files.resolve(file);
    const sys::Link* link = site_.planted_link(place);
    const auto taint = site_.taint_of(link != nullptr ? link->path : place.path);
    if (!taint) return place.path;
    refuse(origin, sys::format("a sandboxed command could {}",
                               site_.is_writable_now(*taint)
                                   ? sys::format("write {}; keep it out of what is writable", site_.caller.shown(file))
                                   : sys::format("have written {}; if it is as you left it: hutch gc --forget {}",
                                                 site_.caller.shown(file), site_.caller.pasted(*taint))));
  }

  [[nodiscard]] std::string program(const std::string& name, const Origin& origin) const {
    const auto found = name.find('/') == std::string::npos ? find_on_path(site_.files, search_path_, name)
                                                           : config_.path_of({.value = name}, "/");
    if (!found || !site_.files.is_executable(site_.files.resolve(*found)))
      refuse(origin, sys::format("{} is not on PATH outside what sandboxes can write; install it", name));
    untouched(*found, origin);
    return *found;
  }

  // A command line from the user's settings may name scripts.
  void check_words(const std::string& command, const Origin& origin) const {
    for (std::string word : sys::split(command, ' ')) {
      std::erase_if(word, [](char c) { return c == '"' || c == '\'' || c == '!' || c == ';'; });
      if (!word.starts_with('/') && !word.starts_with("~/")) continue;
      const std::string path = config_.path_of({.value = word}, "/");
      if (site_.files.resolve(path).is_file()) untouched(path, origin);
    }
  }

  [[nodiscard]] std::string setting(std::string_view key, const std::string& usual = "") const {
    const auto* item = config_.find(key);
    return item != nullptr ? item->value : usual;
  }

  void read_users_config(const Origin& origin) {
    config_.read_user_files();
    config_.remote_urls = find_remotes(site_, checkout_).spelled_urls;
    for (const auto& file : user_.files) untouched(file, origin);
    for (const auto& include : config_.includes) untouched(include.value, origin);
  }

  void lend_remotes(const Origin& origin) {
    need_gateway(origin);
    policy_.check_permitted(config::Feature::network, origin);
    std::set<std::string> patterns;
    for (const auto& [pattern, asker] : policy_.lending.push) {
      const bool forces = pattern.starts_with('+');
      const std::string& bare = *patterns.insert(pattern.substr(forces ? 1 : 0)).first;
      if (forces) lending_.force_patterns.push_back(bare);
    }
    // A repository's worktrees share their branches.
    const Path shared = checkout_.repository ? checkout_.repository->common : site_.project;
    lending_.push_record = plan::remotes_record(site_.state_directory, shared / "pushed");
    lending_.push_patterns.assign(patterns.begin(), patterns.end());
    const bool pushes = !lending_.push_patterns.empty();
    const ProjectRemotes remotes = find_remotes(site_, checkout_);
    note_unconfirmed(remotes, pushes, notes_);
    for (const auto& remote : remotes.confirmed) {
      if (pushes || !remote.is_for_push) lend_remote(remote, remotes.takes_pushes(remote), origin);
    }
    if (pushes && remotes.push_urls.empty() && std::ranges::any_of(lending_.remotes, &plan::GitRemote::needs_naming)) {
      notes_.warnings.emplace_back(
          "no remote takes pushes, since none is origin or your remote.pushDefault; name one: hutch confirm "
          "URL");
    }
    if (remotes.confirmed.empty() && remotes.unconfirmed.empty()) {
      notes_.no_effect(origin, "here",
                       checkout_.enclosing.empty() ? "the project has no https or ssh remote"
                                                   : "the project is only a part of a repository; add --repo");
    }
    if (lending_.has_ssh_remote()) prepare_ssh(origin);
    if (!std::ranges::all_of(lending_.remotes, &plan::GitRemote::uses_ssh)) prepare_https(origin);
  }

  void lend_remote(const git::Remote& remote, bool takes_pushes, const Origin& origin) {
    const git::Url url = git::parse_url(remote.url).value_or(git::Url{});
    plan::GitRemote lent{remote.url,
                         url.uses_ssh,
                         url.user,
                         url.host,
                         url.port,
                         url.uses_ssh ? url.ssh_path : url.path,
                         takes_pushes,
                         remote.is_for_push && !takes_pushes,
                         remote.url_with_login};
    const auto host = rules::canonical_host(url.host);
    if (!url.uses_ssh) {
      const auto path = rules::normal_request_path(url.path);
      if (!host || !path || sys::Address::parse(*host) || *host == "localhost") {
        notes_.no_effect(origin, "for " + remote.url, "https needs a host's name and a plain path; use those, or ssh");
        return;
      }
      lent.host = *host;
      lent.port = url.port == 0 ? 443 : url.port;
      lent.path = path->substr(0, path->find_last_not_of('/') + 1);
    }
    if (const auto* deny = network_.rules.denying_rule(host.value_or(url.host), lent.port == 0 ? 22 : lent.port)) {
      notes_.no_effect(origin, "for " + remote.url,
                       sys::format("the rule {} (from {}) denies it", deny->text(), deny->origin));
      return;
    }

    // The user's own rules of this kind stay outside, since they may hold tokens.
    if (remote.url != remote.spelled) {
      result_.git_settings.push_back(
          {.key = sys::format("url.{}.{}", remote.url, remote.has_push_rule ? "pushinsteadof" : "insteadof"),
           .value = remote.spelled});
    }
    const auto known = std::ranges::find(lending_.remotes, lent.url, &plan::GitRemote::url);
    if (known == lending_.remotes.end()) {
      lending_.remotes.push_back(std::move(lent));
    } else {
      known->takes_pushes |= lent.takes_pushes;
      known->needs_naming |= lent.needs_naming;
    }
  }

  void prepare_ssh(const Origin& origin) {
    need_helpers(origin);
    const auto& environment = site_.caller.environment;
    lending_.ssh_command = environment.get("GIT_SSH_COMMAND").value_or(setting("core.sshcommand"));
    if (lending_.ssh_command.empty())
      lending_.ssh_command = sys::shell_word(program(std::string(environment.get("GIT_SSH").value_or("ssh")), origin));
    check_words(lending_.ssh_command, origin);
    untouched(site_.caller.home / ".ssh/config", origin);
    result_.variables.push_back({"GIT_SSH_COMMAND", helper_command("__git-ssh --"), false, origin});
    result_.variables.push_back({"GIT_SSH_VARIANT", "ssh", false, origin});
  }

  void prepare_https(const Origin& origin) {
    (void)program("git", origin);
    for (const auto& item : config_.items) {
      if (!item.key.starts_with("credential.")) continue;
      if (item.key.ends_with(".helper")) check_words(item.value, origin);
      if (config_.holds(item) && !sys::contains(user_.files, item.file) &&
          !sys::contains(lending_.git_includes, item.file))
        lending_.git_includes.push_back(item.file);
    }
    const std::string authorities(site_.caller.environment.get("GIT_SSL_CAINFO").value_or(setting("http.sslcainfo")));
    if (authorities.empty()) return;
    result_.trusted.push_back(site_.trust(config_.path_of({.value = authorities}, "/"), origin));
    lending_.git_ca_file = result_.trusted.back().path;
  }

  void lend_signing(const Origin& origin) {
    need_gateway(origin);
    need_helpers(origin);
    const std::string format = setting("gpg.format", "openpgp");
    if (!sys::is_one_of(format, {"openpgp", "ssh"})) refuse(origin, "gpg.format must be openpgp or ssh");
    plan::Signer signer{.uses_ssh = format == "ssh", .key = setting("user.signingkey")};
    signer.program = program(signer.uses_ssh ? setting("gpg.ssh.program", "ssh-keygen")
                                             : setting("gpg.openpgp.program", setting("gpg.program", "gpg")),
                             origin);
    if (signer.key.empty() && !signer.uses_ssh && !setting("user.email").empty())
      signer.key = sys::format("{} <{}>", setting("user.name"), setting("user.email"));
    if (signer.key.empty()) {
      refuse(origin,
             "your own git config names no key, and the project's is not trusted; run git config --global "
             "user.signingKey KEY");
    }
    if (signer.uses_ssh && signer.key.starts_with("key::")) {
      signer.key.erase(0, 5);
    } else if (signer.uses_ssh && !signer.key.starts_with("ssh-")) {
      signer.key = untouched(config_.path_of({.value = signer.key}, site_.project), origin);
    }
    lending_.signer = signer;

    // Git takes no arguments in this setting.
    const Path script = Path(plan::Asking::programs) / "git-sign";
    result_.steps
        .emplace_back(
            generated_step(script, sys::format("#!/bin/sh\nexec {} \"$@\"\n", helper_command("__git-sign --")), origin))
        .mode = 0755;
    for (const char* key : {"gpg.program", "gpg.ssh.program"})
      result_.git_settings.push_back({.key = key, .value = script});
    result_.git_settings.insert(result_.git_settings.end(),
                                {{.key = "gpg.format", .value = format},
                                 {.key = "user.signingkey", .value = "lent-by-hutch"},
                                 {.key = "commit.gpgsign", .value = "true"},
                                 {.key = "tag.gpgsign", .value = setting("tag.gpgsign", "false")}});
  }

  void lend_key(const PathSpec& spec) {
    need_gateway(spec.origin);
    policy_.check_permitted(config::Feature::network, spec.origin);
    const auto spelled = site_.locate(spec, notes_);
    if (!spelled) return;
    const Path file = untouched(*spelled, spec.origin);
    const std::string shown = site_.caller.shown(*spelled);
    if (!spelled->ends_with(".pub") && site_.files.exists(*spelled + ".pub"))
      refuse(spec.origin, sys::format("{0} is the private key; name {0}.pub", shown));
    const auto content = site_.files.read(file, 16384);
    if (!content)
      refuse(spec.origin, shown + " is not a readable public key; name a file such as ~/.ssh/id_ed25519.pub");
    std::string line(sys::trim(sys::without_byte_order_mark(*content)));
    std::ranges::replace(line, '\t', ' ');
    const Strings words = sys::split(line, ' ');
    constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";
    if (words.size() < 2 || line.find('\n') != std::string::npos || !words[1].starts_with("AAAA") ||
        words[1].size() % 4 != 0 || words[1].find_first_not_of(digits) != std::string::npos)
      refuse(spec.origin, shown + " does not hold one public key in UTF-8; name a file such as ~/.ssh/id_ed25519.pub");
    lending_.ssh_keys.push_back({file, words[1], spec.origin});
  }

  void lend_agent(const Origin& origin) {
    need_helpers(origin);
    const auto socket = site_.caller.environment.path("SSH_AUTH_SOCK");
    if (!socket || !S_ISSOCK(site_.files.resolve(*socket).mode))
      refuse(origin, "SSH_AUTH_SOCK names no socket; start ssh-agent, and ssh-add the key");
    lending_.agent_socket = untouched(*socket, origin);
    (void)program("ssh-keygen", origin);
    for (const Path& file : {site_.caller.home / ".ssh/known_hosts", site_.caller.home / ".ssh/known_hosts2",
                             Path("/etc/ssh/ssh_known_hosts")}) {
      if (site_.files.exists(file)) lending_.known_hosts.push_back(untouched(file, origin));
    }
    if (network_.rules.allow.empty() && !network_.asks()) {
      notes_.no_effect(origin, site_.caller.shown(lending_.ssh_keys[0].file),
                       "no host is allowed; add --allow HOST:22");
    }
    result_.variables.push_back({"SSH_AUTH_SOCK", Path(plan::Asking::folder) / plan::ssh_agent_socket, false, origin});

    const std::string line = sys::format("KnownHostsCommand {} %H", helper_command("__known-host --"));
    ssh_settings_.push_back(
        {line, "ssh inside does not know your hosts' keys; give it -o " + sys::shell_word(line), origin});
  }

  // gh asks `ssh -G` which server a remote is on.
  void teach_aliases() {
    const ProjectRemotes remotes = find_remotes(site_, checkout_);
    for (const auto& [relay, origin] : policy_.network.relays) {
      const auto api = relay.is_github ? git::parse_url(relay.upstream + "/") : std::nullopt;
      if (!api) continue;
      for (const auto& remote : remotes.confirmed) {
        const git::Url url = git::parse_url(remote.url).value_or(git::Url{});
        const auto forge = forge_of(site_, url, sys::lowercase(api->host));
        if (remote.is_for_push || !forge || sys::is_one_of(sys::lowercase(url.host), {*forge, "ssh." + *forge}))
          continue;
        ssh_settings_.push_back({sys::format("Host {}\nHostName {}\nHost *", url.host, *forge),
                                 sys::format("gh inside does not know the ssh alias {}; give it --repo", url.host),
                                 origin});
      }
    }
  }

  // Not in ~/.ssh/config: ssh finds that by the account, whatever HOME is.
  void write_ssh_settings() {
    if (ssh_settings_.empty()) return;
    const auto file = find_system_file("/etc/ssh/ssh_config", site_, layout_);
    const bool can_write = file && file->can_be_covered;
    std::string text;
    for (const auto& setting : ssh_settings_) {
      text += setting.text + '\n';
      if (!can_write) notes_.hints.push_back(setting.hint);
    }
    if (can_write) result_.steps.push_back(generated_step(file->path, text + file->content, ssh_settings_[0].origin));
  }

  struct SshSetting {
    std::string text;
    std::string hint;  // In case it can't be written.
    Origin origin;
  };

  const Policy& policy_;
  const Site& site_;
  const Checkout& checkout_;
  const plan::NetworkPlan& network_;
  const Layout& layout_;
  Notes& notes_;
  const Strings search_path_ = site_.trusted_search_path();
  const git::UserFiles user_ = git_user_files(site_);
  // The user's own files, and never the project's.
  git::Config config_{site_.files, user_,
                      checkout_.repository ? checkout_.repository->directory : site_.project / ".git"};
  std::vector<SshSetting> ssh_settings_;
  Lent result_;
  plan::Lending& lending_ = result_.lending;
};

}  // namespace

Lent plan_lending(const Policy& policy, const Site& site, const Checkout& checkout, const plan::NetworkPlan& network,
                  const Layout& layout, Notes& notes) {
  const Policy::Lending& asked = policy.lending;
  const bool lends = asked.git_asker() || asked.sign || !asked.ssh_keys.empty() || has_github_relay(policy);
  Lent lent = lends ? LendingPlanner(policy, site, checkout, network, layout, notes).plan() : Lent{};
  lent.lending.needs_proxy = policy.process.containers.has_value();
  // Git passes over an include that is not there. Where the user's own config is inside, this would take variables.
  const bool has_users_config = layout.shows_host(site.home / ".gitconfig") ||
                                std::ranges::count(policy.files.imports, ".gitconfig", &PathSpec::rest) > 0;
  if (checkout.repository && network.isolated && !policy.is_guest && !has_users_config)
    lent.git_settings.push_back({.key = "include.path", .value = std::string(plan::live_git_config)});
  return lent;
}

std::vector<plan::Variable> as_git_variables(const std::vector<git::Config::Item>& settings) {
  if (settings.empty()) return {};
  const Origin origin = Origin::hutch("git's credentials");
  std::vector<plan::Variable> variables{{"GIT_CONFIG_COUNT", std::to_string(settings.size()), false, origin}};
  for (size_t i = 0; i < settings.size(); ++i) {
    variables.push_back({sys::format("GIT_CONFIG_KEY_{}", i), settings[i].key, false, origin});
    variables.push_back({sys::format("GIT_CONFIG_VALUE_{}", i), settings[i].value, false, origin});
  }
  return variables;
}

}  // namespace hutch::planner
