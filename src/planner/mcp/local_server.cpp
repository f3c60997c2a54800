#include "planner/mcp/local_server.h"

#include <algorithm>

#include "settings/program_references.h"
#include "settings/shapes.h"
#include "settings/values.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

using config::Key;

bool has_setting(const Policy::Server& own, std::initializer_list<Key> keys) {
  return std::ranges::any_of(own.settings, [&](const auto& one) { return std::ranges::count(keys, one.key) > 0; });
}

class LocalServerPlanner {
 public:
  LocalServerPlanner(plan::LocalServer& server, const Policy::Server& own, const ServerSurroundings& agent,
                     Notes& notes)
      : server_(server),
        own_(own),
        agent_(agent),
        site_(agent.site),
        notes_(notes),
        values_(settings::fill_in_server(server.definition, harmless_lookup(site_.caller))) {}

  void run() {
    const std::string program = find_program();
    Strings words(values_.command.begin() + 1, values_.command.end());
    for (const auto& [name, value] : values_.environment) words.push_back(value);
    Strings paths = paths_named_in(words, site_);
    if (!values_.directory.empty()) server_.directory = site_.project / from_home(values_.directory);
    for (const auto& path : paths) add_path(path);
    for (const auto& word : words) note_local_port(word);
    std::erase_if(paths, [this](const std::string& path) { return is_its_data(path); });
    note_install(program);
    if (!server_.directory.empty()) add_path(paths.emplace_back(server_.directory));
    paths.push_back(program);
    add_code(program);
    decide_trust(paths);
    for (const auto& setting : own_.settings) {
      if (setting.key == Key::env_pass) server_.own_variables.push_back(setting.value);
    }
    server_.shown =
        sys::shell_words(settings::fill_in_harmless(server_.definition, harmless_lookup(site_.caller)).command);
  }

 private:
  [[nodiscard]] std::string from_home(const std::string& word) const {
    return word.starts_with("~/") ? site_.caller.home.text() + word.substr(1) : word;
  }

  // Where the host has it.
  std::string find_program() {
    const std::string word = from_home(values_.command[0]);
    if (sys::is_one_of(sys::base_name(word), {"docker", "podman"}) && !has_setting(own_, {Key::socket}))
      throw sys::Error("it runs in a container");
    const bool is_name = word.find('/') == std::string::npos;
    const auto own_path = values_.environment.find("PATH");
    const Strings search_path = own_path != values_.environment.end() ? sys::split(own_path->second, ':')
                                                                      : site_.caller.environment.search_path();
    const std::string path =
        is_name ? find_on_path(site_.files, search_path, word).value_or("")
                : sys::join_path(site_.project / from_home(values_.directory.empty() ? "." : values_.directory), word);
    if (path.empty() || !site_.files.resolve(path).is_file()) throw sys::Error("the host lacks its program");
    return path;
  }

  // The agent's imports are copies that it can change, so the server gets the originals.
  void add_code(const std::string& path) {
    const auto holds_it = [&](const Path& folder) { return Path(path).is_within(folder); };
    if (site_.files.resolve(path).path.is_within(site_.project)) return;
    server_.programs.push_back(path);
    if (std::ranges::any_of(server_.code, holds_it)) return;
    for (const auto& import : agent_.imports.imports) {
      if (holds_it(import.target) && import.target != Path(path))
        server_.code.emplace_back(original_of(import.target, agent_.policy, site_));
    }
  }

  [[nodiscard]] bool is_granted(const Path& path, std::initializer_list<Key> keys) const {
    return std::ranges::any_of(own_.settings, [&](const config::Setting& setting) {
      if (std::ranges::count(keys, setting.key) == 0) return false;
      const auto granted = site_.locate(PathSpec::parse(setting, setting.value));
      return granted && path.is_within(site_.files.resolve(*granted).path);
    });
  }

  // The user lets it write there, so that it has done so is no reason to withhold its secrets.
  [[nodiscard]] bool is_its_data(const std::string& spelled) const {
    const Resolved file = site_.files.resolve(spelled);
    const auto has = [&](const char* name) { return site_.files.exists(file.path / name); };
    const bool may_be_code =
        settings::is_script_name(spelled) || (file.is_file() && (file.mode & S_IXUSR) != 0) ||
        std::ranges::any_of(std::array{"package.json", "pyproject.toml", "__main__.py", "index.js"}, has);
    return is_granted(file.path, {Key::rw}) && !site_.is_writable_now(file.path) && !may_be_code;
  }

  void add_path(const std::string& spelled) {
    const Resolved file = site_.files.resolve(spelled);
    if (file.is_file() && settings::is_script_name(spelled)) {
      add_code(spelled);
      return;
    }
    const MountStep& holder = agent_.layout.cover(file.path);
    const auto holds_it = [&](const Path& folder) { return file.path.is_within(folder); };
    if (file.path.is_within(site_.project) || site_.home.is_within(file.path) ||
        is_granted(file.path, {Key::ro, Key::rw, Key::state, Key::socket}) ||
        std::ranges::any_of(server_.code, holds_it))
      return;
    const std::string named = "names " + site_.caller.pasted(Path(spelled));
    if (!file.exists()) {
      const Resolved folder = site_.files.resolve(sys::parent_path(spelled));
      if (folder.is_directory() && folder.path.is_within(site_.home) && folder.path != site_.home)
        note_lack(named + ", which it can't make without that folder", "rw", folder.path, true);
    } else if (holder.purpose == Purpose::path && !site_.home.is_within(holder.target)) {
      if (std::ranges::count(server_.borrowed, holder.target) == 0) server_.borrowed.push_back(holder.target);
    } else if (!file.path.is_within(site_.home) ? !agent_.layout.shows_host(file.path) && holder.target != file.path
                                                : holder.purpose != Purpose::program) {
      const char* to_write = file.is_directory() ? " (to let it write, use --rw instead)"
                             : file.is_file()    ? " (to let it write, use --rw on its folder instead)"
                                                 : "";
      note_lack(named + ", which it doesn't have" + to_write, S_ISSOCK(file.mode) ? "socket" : "ro", file.path,
                site_.planted_link(file) != nullptr || S_ISSOCK(file.mode));
    }
  }

  void note_install(const std::string& program) {
    if (sys::is_one_of(sys::base_name(program), {"npx", "pnpx", "bunx", "uvx"}) && !agent_.policy.packages.asker() &&
        !has_setting(own_, {Key::packages, Key::packages_before, Key::host_network, Key::profile})) {
      note_lack(sys::format("is installed by {}, which can't reach your registry", sys::base_name(program)), "packages",
                "", false);
    }
  }

  void note_local_port(const std::string& word) {
    for (const std::string_view start : {"//localhost", "//127.0.0.1", "@localhost", "@127.0.0.1"}) {
      const size_t at = word.find(start);
      if (at == std::string::npos) continue;
      const std::string rest = word.substr(at + start.size());
      const std::map<std::string, std::string> usual{{"postgres", "5432"}, {"postgresql", "5432"}, {"mysql", "3306"},
                                                     {"redis", "6379"},    {"mongodb", "27017"},   {"http", "80"}};
      const auto scheme = usual.find(word.substr(0, word.find("://")));
      const std::string port = rest.starts_with(':')   ? rest.substr(1, rest.find_first_not_of("0123456789", 1) - 1)
                               : scheme != usual.end() ? scheme->second
                                                       : "";
      const auto is_it = [&](const config::Setting& one) { return one.key == Key::host_port && one.value == port; };
      if (sys::parse_number<uint16_t>(port) && std::ranges::none_of(own_.settings, is_it) &&
          !has_setting(own_, {Key::host_network}))
        note_lack(sys::format("names the host's port {}, which it can't reach", port), "host-port", port, false);
    }
  }

  void note_lack(const std::string& problem, std::string flag, std::string value, bool is_doubted) {
    notes_.add_lack({.problem = sys::format("your MCP server {} {}", server_.name, problem),
                     .fix = {{std::move(flag), std::move(value), server_.name}},
                     .is_doubted = is_doubted},
                    site_.caller);
  }

  // `npx`, `python -m` and many more take code or settings from where they start.
  void decide_trust(const Strings& paths) {
    const auto writable = first_writable(paths, site_);
    server_.gets_secrets = !writable;
    server_.is_private =
        !writable && (values_.has_private || has_setting(own_, {Key::ro, Key::rw, Key::unhide, Key::socket,
                                                                Key::env_pass, Key::env_set, Key::profile}));
    if (server_.is_private) server_.search_path = sys::join(site_.trusted_search_path(), ":");
    if (server_.directory.empty()) {
      const bool has_project = agent_.policy.files.project_mode.value != plan::ProjectMode::none;
      server_.directory = server_.is_private || !has_project ? site_.home : site_.project;
    }
    if (!writable || !values_.has_private) return;
    const Path place = site_.taint_of(site_.files.resolve(*writable).path).value_or(site_.project);
    const std::string fix =
        site_.is_writable_now(place)
            ? sys::format("to pass one all the same: hutch grant --save --mcp {} --env NAME", server_.name)
            : "if you have checked it, run: hutch gc --forget " + site_.caller.pasted(place);
    notes_.add_lack({.problem = sys::format("your MCP server {} gets no secret, since it names {}, which a sandboxed "
                                            "command could write; {}",
                                            server_.name, site_.caller.pasted(Path(*writable)), fix)},
                    site_.caller);
  }

  plan::LocalServer& server_;
  const Policy::Server& own_;
  const ServerSurroundings& agent_;
  const Site& site_;
  Notes& notes_;
  settings::ServerValues values_;
};

}  // namespace

void complete_local_server(plan::LocalServer& server, const Policy::Server& own, const ServerSurroundings& agent,
                           Notes& notes) {
  LocalServerPlanner(server, own, agent, notes).run();
}

settings::VariableLookup harmless_lookup(const config::Caller& caller) {
  return [&caller](const std::string& name) -> std::optional<std::string> {
    const auto value = caller.environment.get(name);
    if (!value) return std::nullopt;
    // As in NODE_OPTIONS, whose paths must be judged.
    const bool may_name_code = settings::secrecy_of(name) <= settings::Secrecy::unknown &&
                               settings::holds(*value, "/") && !settings::holds(*value, "://");
    return may_name_code ? std::string(*value) : settings::harmless_variable(name, *value);
  };
}

Strings paths_named_in(const Strings& words, const Site& site) {
  Strings paths;
  const auto add = [&](const std::string& word) {
    for (const std::string_view home : {"~/", "$HOME/"}) {
      if (word.starts_with(home)) paths.push_back(sys::join_path(site.caller.home, word.substr(home.size())));
    }
    const bool may_be_relative = word.find('/') != std::string::npos || settings::is_script_name(word);
    if (word.starts_with('/')) {
      if (!word.starts_with("//")) paths.push_back(word);
    } else if (sys::is_one_of(word, {".", ".."}) || word.starts_with("./") || word.starts_with("../") ||
               (may_be_relative && site.files.exists(sys::join_path(site.project, word)))) {
      paths.push_back(sys::join_path(site.project, word));
    }
  };
  for (const auto& word : words) {
    // A path may have spaces in it.
    if (word.starts_with('/') && site.files.exists(word)) {
      paths.push_back(word);
      continue;
    }
    if (settings::holds(word, site.project.text() + "/") || word.ends_with(site.project.text()))
      paths.push_back(site.project);
    std::string spaced = sys::replace_all(word, "file://", " ");
    std::ranges::replace_if(
        spaced, [](char c) { return settings::holds("\t\n=:,;&|'\"`()", std::string_view(&c, 1)); }, ' ');
    std::ranges::for_each(sys::split(spaced, ' '), add);
  }
  return paths;
}

std::optional<std::string> first_writable(const Strings& paths, const Site& site) {
  const auto found = std::ranges::find_if(
      paths, [&](const std::string& path) { return !site.is_untouched(site.files.resolve(path)); });
  return found == paths.end() ? std::nullopt : std::optional(*found);
}

}  // namespace hutch::planner
