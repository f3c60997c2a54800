#include "planner/files/referrals.h"

#include <algorithm>
#include <set>

#include "settings/guarded_io.h"
#include "settings/hooks.h"
#include "settings/referrals.h"
#include "settings/secret_files.h"
#include "settings/servers.h"

namespace hutch::planner {
namespace {

using settings::as_text;
using settings::Document;
using settings::value_at;

// What an agent reads beside its own folder in the home.
struct Habits {
  std::string_view folder;
  Strings machine_settings;
  Strings project_settings;
  Strings project_notes;  // Those in which `@path` includes a file.
  bool reads_notes_above = false;
};

std::vector<Habits> agents_habits() {
  return {{".claude",
           {"/etc/claude-code/managed-settings.json", "/etc/claude-code/managed-mcp.json"},
           {".claude/settings.json", ".claude/settings.local.json", ".mcp.json"},
           {"CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md"},
           true},
          {".codex",
           {"/etc/codex/config.toml", "/etc/codex/managed_config.toml", "/etc/codex/requirements.toml"},
           {".codex/config.toml", ".codex/hooks.json"}},
          {".gemini", {"/etc/gemini-cli/settings.json"}, {".gemini/settings.json"}},
          {".qwen", {"/etc/qwen-code/settings.json"}, {".qwen/settings.json"}}};
}

// A file or folder that the agent will look for at `inside`.
struct Referred {
  Path inside;
  Resolved source;
  bool is_untouched = true;  // Neither it nor any file that led to it can be a command's work.
};

class Follower {
 public:
  Follower(Imports& imports, const Bring& bring, const Policy& policy, const Site& site, const Layout& layout,
           Notes& notes)
      : imports_(imports), bring_(bring), policy_(policy), site_(site), layout_(layout), notes_(notes) {}

  void run() {
    std::vector<Referred> files;
    for (const auto& import : imports_.imports) {
      for (const auto& file : import.files) {
        if (!file.source.empty() && may_refer(file.target, import.target))
          files.push_back(refer(file.target, file.source, true));
      }
    }
    for (const auto& path : imports_.hosts_own) add_hosts_own(path, path, files);
    for (const auto& habits : agents_habits()) {
      if (is_set_up(habits)) follow_habits(habits, files);
    }
    // Folders first, since a note may be in one.
    for (const auto& file : files) follow_plugin_record(file);
    for (const auto& read : std::vector(imports_.settings)) follow_settings(read);
    for (const auto& file : files) follow_note(file, 0);
  }

 private:
  static bool may_refer(const Path& file, const Path& import) {
    const std::string name = file.name();
    if (name.ends_with(".md")) return file == import || import.name() == "rules";
    return name == "installed_plugins.json" ? file.parent() == import
                                            : import.name() == "extensions" && file.parent().parent() == import;
  }

  void add_hosts_own(const Path& path, const Path& top, std::vector<Referred>& files, int depth = 0) {
    const Referred found = refer(path, path, true);
    if (path == top) add_settings("your", found);
    if (found.source.is_file() && may_refer(path, top)) files.push_back(found);
    if (depth == 2 || !found.source.is_directory() || !sys::is_one_of(top.name(), {"rules", "plugins", "extensions"}))
      return;
    for (const auto& entry : site_.files.list(found.source.path))
      add_hosts_own(path / entry.name, top, files, depth + 1);
  }

  [[nodiscard]] bool is_set_up(const Habits& habits) const {
    return std::ranges::any_of(policy_.files.state, [&](const PathSpec& spec) {
      return spec.anchor == PathSpec::Anchor::home && spec.rest == habits.folder && !spec.origin.is_flag();
    });
  }

  [[nodiscard]] Referred refer(const Path& inside, const std::string& source, bool by_untouched) const {
    Resolved resolved = site_.files.resolve(source);
    const bool is_untouched = by_untouched && resolved.exists() && site_.is_untouched(resolved);
    return {inside, std::move(resolved), is_untouched};
  }

  [[nodiscard]] Referred refer(const Path& inside, bool by_untouched) const {
    return refer(inside, original_of(inside, policy_, site_), by_untouched);
  }

  [[nodiscard]] Referred below(const Referred& folder, std::string_view name) const {
    return refer(folder.inside / name, folder.source.path / name, folder.is_untouched);
  }

  [[nodiscard]] std::string read(const Referred& file) const {
    return file.source.is_file() ? site_.files.read(file.source.path, settings::max_settings_bytes).value_or("") : "";
  }

  [[nodiscard]] Document parse(const Referred& file) const {
    const settings::Format format = settings::format_of(file.inside);
    return file.source.is_file() && is_structured(format)
               ? settings::parse_document(read(file), format).value_or(Document())
               : Document();
  }

  [[nodiscard]] bool is_inside(const Referred& wanted) const {
    const Resolved there = site_.files.resolve(wanted.inside);
    return layout_.reaches(there) || std::ranges::any_of(imports_.imports, [&](const plan::Import& import) {
             return !import.files.empty() &&
                    (wanted.inside.is_within(import.target) || there.path.is_within(import.target));
           });
  }

  // `naming` says who wants it, as in "~/.claude/CLAUDE.md includes". False if it stays outside.
  bool provide(const Referred& wanted, bool by_untouched, const std::string& naming, bool has_guard = false) {
    if (is_inside(wanted)) return true;
    const Path& source = wanted.source.path;
    const bool is_secret =
        std::ranges::any_of(sys::split(source, '/'), settings::is_credential_store) ||
        (wanted.source.is_file() && settings::secret_format_of(source.parent().name(), source.name()));
    if (by_untouched && !is_secret) bring_(wanted.inside, wanted.source, Origin::hutch("your settings"));
    if (is_inside(wanted)) return true;
    plan::Lack lack{.problem = sys::format("{} {}", naming, site_.caller.pasted(wanted.inside)),
                    .is_doubted = true,
                    .stops_launch = has_guard};
    if (is_secret) {
      lack.problem += ", which stays outside since it may hold credentials";
    } else if (by_untouched) {
      lack.problem += ", which could not be imported; `hutch plan` says why";
    } else if (site_.files.resolve(original_of(wanted.inside, policy_, site_)).path == source) {
      lack.problem += ", but a sandboxed command could have written that";
      lack.fix = {{"import", wanted.inside}};
    } else {
      lack.problem +=
          ", but a sandboxed command could have written that; if you have checked it, run: hutch gc --forget " +
          site_.caller.pasted(site_.taint_of(source).value_or(source));
    }
    notes_.add_lack(std::move(lack), site_.caller);
    return false;
  }

  void follow_habits(const Habits& habits, std::vector<Referred>& notes) {
    for (const auto& path : habits.machine_settings) {
      const Referred file = refer(Path(path), true);
      if (file.source.is_file() && provide(file, true, "this machine has")) add_settings("this machine's", file);
    }
    if (policy_.files.project_mode.value == plan::ProjectMode::none) return;
    const Path here = site_.files.resolve(site_.caller.directory).path;
    const auto is_wanted = [&](const Path& folder) {
      return folder.is_within(site_.project) || (habits.reads_notes_above && folder.is_within(site_.home));
    };
    for (Path at = here.is_within(site_.project) ? here : site_.project; !at.is_root() && is_wanted(at);
         at = at.parent()) {
      for (const auto& name : at.is_within(site_.project) ? habits.project_settings : Strings{})
        add_settings("the project's", refer(at / name, false));
      for (const auto& name : habits.project_notes) {
        const Referred note = refer(at / name, at / name, true);
        if (!note.source.is_file() || (at / name).is_within(site_.home / habits.folder)) continue;
        // The agent looks for it by its name, so no file has chosen it, unless it is a link.
        if (provide(note, site_.planted_link(note.source) == nullptr, "the agent reads")) notes.push_back(note);
      }
    }
  }

  void add_settings(const std::string& owner, const Referred& file) {
    Document document = parse(file);
    if (!document.is_null()) imports_.settings.push_back({owner, file.inside, std::move(document), file.is_untouched});
  }

  // A note that is a link includes what lies beside its target.
  [[nodiscard]] Referred named_in(const Referred& file, const std::string& spelled) const {
    if (spelled.starts_with("~/")) return refer(site_.caller.home / spelled.substr(2), file.is_untouched);
    const Path inside = file.inside.parent() / spelled;
    Referred beside = refer(inside, file.source.path.parent() / spelled, file.is_untouched);
    return beside.source.exists() ? beside : refer(inside, file.is_untouched);
  }

  [[nodiscard]] Strings includes_of(const Referred& note) const {
    const std::string text = read(note).substr(0, settings::max_asked_bytes);
    if (text.find('@') == std::string::npos) return {};
    return site_.taint_of(note.source.path) ? site_.readings->readers.ask(ipc::FindIncludes{text}).values
                                            : settings::includes_in(text);
  }

  void follow_note(const Referred& note, int depth) {
    constexpr int most_levels = 5;  // As the agents have it.
    constexpr size_t most_notes = 200;
    if (depth == most_levels || (depth == 0 && !note.inside.name().ends_with(".md")) ||
        !seen_.insert(note.inside).second)
      return;
    const std::string naming = site_.caller.shown(note.inside) + " includes";
    for (const auto& spelled : includes_of(note)) {
      const Referred included = named_in(note, spelled);
      if (included.source.is_file() && ++includes_ <= most_notes && provide(included, note.is_untouched, naming))
        follow_note(included, depth + 1);
    }
  }

  void follow_settings(const AgentSettings& read) {
    const Referred file = refer(read.file, read.is_untouched);
    for (const auto& spelled : settings::files_named_in(read.document)) {
      const Referred named = named_in(file, spelled);
      if (named.source.is_file()) provide(named, read.is_untouched, site_.caller.shown(read.file) + " names");
    }
    if (settings::format_of(read.file) != settings::Format::toml) return;
    // Codex keeps each version of a plugin in its cache.
    for (const auto& id : settings::enabled_plugins(read.document)) {
      const Strings parts = sys::split(id, '@');
      const std::string place = as_text(value_at(read.document, {"marketplaces", parts[1], "source"}));
      if (place.starts_with('/')) follow_marketplace(Path(place), "", read.is_untouched);
      const Referred versions = refer(read.file.parent() / "plugins/cache" / parts[1] / parts[0], read.is_untouched);
      for (const auto& version :
           versions.source.is_directory() ? site_.files.list(versions.source.path) : std::vector<sys::DirectoryEntry>{})
        follow_plugin(id, below(versions, version.name), read.is_untouched);
    }
  }

  void follow_plugin_record(const Referred& file) {
    const std::string name = file.inside.name();
    const Path folder = file.inside.parent();
    if (name == "installed_plugins.json") {
      follow_installed_plugins(file);
    } else if (name.ends_with("-extension.json")) {
      follow_plugin(folder.name(), refer(folder, file.source.path.parent(), true), true);
    } else if (name.ends_with("-extension-install.json")) {
      const Document record = parse(file);
      const std::string source = as_text(value_at(record, {"source"}));
      if (value_at(record, {"type"}) == "link" && source.starts_with('/'))
        follow_plugin(folder.name(), refer(Path(source), source, file.is_untouched), file.is_untouched);
    }
  }

  void follow_installed_plugins(const Referred& list) {
    std::map<std::string, bool> enabled;  // With whether the user's own settings say so.
    for (const auto& read : imports_.settings) {
      for (const auto& id : settings::enabled_plugins(read.document)) enabled[id] |= read.is_untouched;
    }
    if (enabled.empty()) return;
    const Document installed = parse(list);
    const Referred known = refer(list.inside.parent() / "known_marketplaces.json", true);
    const Document marketplaces = parse(known);
    for (auto [id, is_users] : enabled) {
      for (const auto& install : settings::as_list(value_at(installed, {"plugins", id}))) {
        const std::string project = as_text(value_at(install, {"projectPath"}));
        const std::string root = as_text(value_at(install, {"installPath"}));
        if (!root.starts_with('/') || (!project.empty() && !sys::is_within(project, site_.project))) continue;
        is_users = (is_users || !project.empty()) && list.is_untouched;
        follow_plugin(id, refer(Path(root), root, is_users), is_users);
      }
      const Strings parts = sys::split(id, '@');
      const std::string place = as_text(value_at(marketplaces, {parts[1], "installLocation"}));
      if (place.starts_with('/') && !Path(place).is_within(list.inside.parent()))
        follow_marketplace(Path(place), id, is_users && known.is_untouched);
    }
  }

  // Of a marketplace in a folder of the user's, only the list comes, and the plugin `id` if that is loaded from there.
  void follow_marketplace(const Path& folder, const std::string& id, bool by_untouched) {
    for (const char* name : {".claude-plugin/marketplace.json", ".agents/plugins/marketplace.json"}) {
      const Referred list = refer(folder / name, folder / name, by_untouched);
      if (!list.source.is_file()) continue;
      for (const auto& entry : settings::as_list(value_at(parse(list), {"plugins"}))) {
        const std::string source = as_text(value_at(entry, {"source"}));
        if (id.starts_with(as_text(value_at(entry, {"name"})) + "@") && source.starts_with('.'))
          follow_plugin(id, refer(folder / source, folder / source, list.is_untouched), list.is_untouched);
      }
      provide(list, by_untouched, "your plugins are listed in");
    }
  }

  // Its manifest, and the files of hooks and servers that it has or names.
  [[nodiscard]] std::vector<AgentSettings> read_plugin(const std::string& id, const Referred& root) const {
    std::vector<AgentSettings> found;
    Strings names{".claude-plugin/plugin.json", ".codex-plugin/plugin.json", "gemini-extension.json",
                  "qwen-extension.json",        "hooks/hooks.json",          ".mcp.json"};
    const size_t usual = names.size();
    for (size_t i = 0; i < names.size(); ++i) {
      const Referred file = below(root, names[i]);
      Document document = file.inside.is_within(root.inside) ? parse(file) : Document();
      if (!document.is_object()) continue;
      for (const char* key : {"hooks", "mcpServers"}) {
        const Document named = i < usual ? value_at(document, {key}) : Document();
        for (const auto& one : named.is_array() ? named.get_array() : boost::json::array(1, named)) {
          if (one.is_string()) names.push_back(as_text(one));
        }
      }
      if (names[i] == ".mcp.json" && !document.get_object().contains("mcpServers"))
        document = boost::json::object{{"mcpServers", Document(document)}};
      found.push_back({sys::format("the plugin {}'s", sys::shell_word(id)), file.inside,
                       settings::with_plugin_root(document, root.inside), file.is_untouched,
                       settings::with_plugin_root(document, root.source.path), root.source.path});
    }
    return found;
  }

  void follow_plugin(const std::string& id, const Referred& root, bool by_untouched) {
    if (!root.source.is_directory() || !seen_.insert(root.inside).second) return;
    auto parts = read_plugin(id, root);
    const bool has_guard = std::ranges::any_of(parts, settings::restricts, &AgentSettings::document);
    if (provide(root, by_untouched, sys::format("your settings load the plugin {} from", sys::shell_word(id)),
                has_guard))
      std::ranges::move(parts, std::back_inserter(imports_.settings));
  }

  Imports& imports_;
  const Bring& bring_;
  const Policy& policy_;
  const Site& site_;
  const Layout& layout_;
  Notes& notes_;
  std::set<Path> seen_;
  size_t includes_ = 0;
};

// Empty if the command can reach it.
std::vector<plan::Lack::Option> way_to(const settings::RemoteServer& server, const plan::NetworkPlan& network) {
  if (!network.isolated) return {};
  if (sys::is_one_of(server.host, {"localhost", "127.0.0.1", "::1"})) {
    const bool is_open = std::ranges::any_of(network.listeners, [&](const plan::Listener& listener) {
      return listener.role == plan::Listener::Role::host_port && listener.port == server.port;
    });
    if (is_open) return {};
    return {{"host-port", std::to_string(server.port)}};
  }
  const auto refusal = network.rules.check_host(server.host, server.port);
  const auto grant = refusal ? plan::Grant::against(*refusal) : std::nullopt;
  if (!grant) return {};
  return {{std::string(grant->flag()), grant->value}};
}

}  // namespace

void follow_referrals(Imports& imports, const Bring& bring, const Policy& policy, const Site& site,
                      const Layout& layout, Notes& notes) {
  Follower(imports, bring, policy, site, layout, notes).run();
}

void note_server_needs(const Imports& imports, const std::vector<plan::Variable>& environment,
                       const plan::NetworkPlan& network, const Site& site, Notes& notes) {
  for (const auto& read : imports.settings) {
    for (const auto& name : settings::variables_wanted_by(read.document)) {
      if (!site.caller.environment.get(name) || std::ranges::count(environment, name, &plan::Variable::name) > 0)
        continue;
      notes.add_lack(
          {.problem = sys::format("one of {} MCP servers takes {}, which stays outside since the agent could "
                                  "read it too",
                                  read.owner, name),
           .fix = {{"env", name}},
           .is_doubted = !read.is_untouched},
          site.caller);
    }
    for (const auto& server : settings::find_remote_servers(read.document)) {
      auto fix = way_to(server, network);
      if (fix.empty()) continue;
      notes.add_lack(
          {.problem = sys::format("{} MCP server {} is at {}, which is blocked", read.owner,
                                  sys::shell_word(server.name), rules::host_port_text(server.host, server.port)),
           .fix = std::move(fix),
           .is_doubted = !read.is_untouched},
          site.caller);
    }
  }
}

}  // namespace hutch::planner
