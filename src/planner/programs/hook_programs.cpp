#include "planner/programs/hook_programs.h"

#include <algorithm>
#include <ranges>

#include "settings/hooks.h"
#include "settings/program_references.h"
#include "settings/secret_files.h"
#include "settings/servers.h"

namespace hutch::planner {
namespace {

constexpr size_t longest_name = 60;
constexpr size_t most_script_bytes = 65536;
constexpr size_t most_programs = 500;  // For each hook.

// A hook or a server.
struct Starter {
  std::string name;  // As in "your Stop hook".
  bool is_untouched = true;
  bool is_guard = false;
};

class StarterPlanner {
 public:
  StarterPlanner(const Imports& imports, const Site& site, const Layout& layout, ProgramFinder& finder, Notes& notes)
      : imports_(imports), site_(site), layout_(layout), finder_(finder), notes_(notes) {}

  void add_hook(const settings::Hook& hook, const AgentSettings& read) {
    start({sys::format("{} {} hook", read.owner, sys::shell_word(hook.name.substr(0, longest_name))), read.is_untouched,
           hook.is_guard});
    for (const auto& words : with_project(settings::commands_in(hook.line, site_.caller.home))) {
      add_program(words[0], read.is_untouched, hook.is_guard);
      for (size_t i = 1; i < words.size(); ++i) add_hook_argument(words[i]);
    }
  }

  void add_server(const settings::McpServer& server, const AgentSettings& read) {
    start({sys::format("{} MCP server {}", read.owner, sys::shell_word(server.name.substr(0, longest_name))),
           read.is_untouched});
    for (const auto& spelled : server.command) {
      const std::string word = spelled.starts_with("~/") ? site_.caller.home.text() + spelled.substr(1) : spelled;
      const bool is_first = &spelled == server.command.data();
      const Resolved file = is_first || word.starts_with('/') ? find(word) : Resolved{.error = ENOENT};
      if (file.is_file() && (is_first || settings::is_script_name(word))) {
        add_program(word, read.is_untouched, false);
      } else if (!is_first) {
        note_if_outside(word, file);
      } else if (word.find_first_of("/$") == std::string::npos) {
        note(sys::format("needs {}: it is not on your PATH", sys::shell_word(word)));
      } else if (word.starts_with('/') && !layout_.store_of(file.path)) {
        note(sys::format("needs {}: there is no such program", site_.caller.pasted(Path(word))));
      }
    }
  }

  sys::Paths scripts;  // Those that were granted for hooks. People write keys into them.
  GuardFiles guard_files;

 private:
  void start(Starter starter) {
    starter_ = std::move(starter);
    seen_.clear();
  }

  [[nodiscard]] std::vector<Strings> with_project(std::vector<Strings> commands) const {
    for (auto& words : commands) {
      for (auto& word : words) {
        for (const char* name : {"CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", "QWEN_PROJECT_DIR"})
          word = settings::with_value_of(std::move(word), name, site_.project);
      }
    }
    return commands;
  }

  // As the host would start it. Hooks run in the project.
  [[nodiscard]] std::string spelling_of(const std::string& word) const {
    if (word.find('/') != std::string::npos) return sys::join_path(site_.project, word);
    return find_on_path(site_.files, site_.caller.environment.search_path(), word).value_or("");
  }

  [[nodiscard]] Resolved find(const std::string& word) const {
    const std::string spelled = spelling_of(word);
    return spelled.empty() ? Resolved{.error = ENOENT} : site_.files.resolve(spelled);
  }

  [[nodiscard]] bool is_images(const std::string& word, const Resolved& file) const {
    if (site_.image == nullptr || file.path.is_within(site_.home) || layout_.reaches(file)) return false;
    return word.starts_with('/') ? site_.image->exists(word)
                                 : find_on_path(*site_.image, {"/usr/local/bin", "/usr/bin", "/bin"}, word).has_value();
  }

  // What the host lacks is a shell's own word, or fails there too.
  void add_program(const std::string& word, bool by_untouched, bool reads_script) {
    const std::string spelled = spelling_of(word);
    const Resolved file = find(word);
    if (!file.is_file() || is_images(word, file) || seen_.size() == most_programs || !seen_.insert(spelled).second)
      return;
    if (site_.image != nullptr && !layout_.reaches(file) &&
        sys::is_one_of(sys::split(file.path, '/').front(), {"usr", "bin", "sbin"}) && starter_.is_guard) {
      // The host's would lack its libraries there.
      note(sys::format("needs {}, which the image lacks; install it there, with `hutch run --image IMAGE --root`",
                       sys::shell_word(file.path.name())));
      return;
    }
    if (starter_.is_guard) guard_files.emplace(file.path, starter_.name);
    const bool is_there = is_imported(Path(spelled)) || layout_.reaches(file);
    if (is_there && layout_.cover(file.path).purpose == Purpose::system) return;
    // A relative path leads through the project, whose links a command can change.
    const bool is_users = by_untouched && (word.starts_with('/') || word.find('/') == std::string::npos);
    if (!is_there && (is_users || !is_granted(file)) && !grant(word, file, is_users)) return;
    const bool is_untouched = by_untouched && site_.is_untouched(file);
    const settings::References references = references_of(site_, file.path, spelled);
    for (const auto& program : is_there ? references.programs : Strings{}) add_program(program, is_untouched, false);
    if (reads_script && references.is_shell_script) add_called_programs(file, is_untouched);
    if (reads_script && !is_there && is_untouched) add_named_neighbours(file);
  }

  // Without its `jq`, a guard reads an empty command and lets it pass.
  void add_called_programs(const Resolved& script, bool is_untouched) {
    const std::string text = site_.files.read_part(script.path, 0, most_script_bytes);
    for (const auto& words :
         with_project(site_.taint_of(script.path)
                          ? site_.readings->readers.ask(ipc::FindCommands{text, site_.caller.home}).commands
                          : settings::commands_of_script(text, site_.caller.home))) {
      if (words.empty()) continue;
      const bool runs_next = words.size() > 1 && words[1].starts_with('/') && settings::is_script_name(words[1]) &&
                             sys::is_one_of(words[0], {".", "source", "sh", "bash", "python", "python3", "node"});
      add_program(words[0], is_untouched, words[0].starts_with('/'));
      if (runs_next) add_program(words[1], is_untouched, true);
      for (const auto& word : words | std::views::drop(runs_next ? 2 : 1)) {
        if (const Resolved named = word.starts_with('/') ? site_.files.resolve(word) : Resolved{};
            named.is_file() && !site_.files.is_executable(named))
          note_if_outside(word, named, is_untouched);
      }
    }
  }

  // As in `source "$(dirname "$0")/lib.sh"`, or `from rules import BAD`.
  void add_named_neighbours(const Resolved& script) {
    const Path folder = script.path.parent();
    const std::string text = site_.files.read_part(script.path, 0, most_script_bytes);
    if (text.find('\0') != std::string::npos || site_.files.check_access(folder, R_OK) != 0) return;
    for (const auto& entry : site_.files.list(folder)) {
      const std::string stem = entry.name.substr(0, entry.name.rfind('.'));
      const Strings mentions{"/" + entry.name,       "from " + stem + " import", "import " + stem + "\n",
                             "import " + stem + " ", "./" + stem + "'",          "./" + stem + "\""};
      const auto is_in_text = [&](const std::string& words) { return text.find(words) != std::string::npos; };
      if (settings::is_script_name(entry.name) && std::ranges::any_of(mentions, is_in_text))
        add_program(folder / entry.name, true, true);
    }
  }

  void add_hook_argument(const std::string& word) {
    if (!word.starts_with('/') && !settings::is_script_name(word)) return;
    const std::string spelled = sys::join_path(site_.project, word);
    const Resolved file = site_.files.resolve(spelled);
    if (file.is_file() && (settings::is_script_name(word) || site_.files.is_executable(file))) {
      add_program(spelled, starter_.is_untouched && word.starts_with('/'), starter_.is_guard);
    } else {
      note_if_outside(word, file);
    }
  }

  // Only the user can grant data.
  void note_if_outside(const std::string& word, const Resolved& file, bool by_untouched = true) {
    if (!(file.is_file() || file.is_directory()) || layout_.reaches(file) || layout_.store_of(file.path) ||
        is_imported(Path(word)) || is_granted(file) || site_.home.is_within(file.path) ||
        layout_.cover(file.path).target == file.path)
      return;
    const bool is_secret = settings::is_in_credential_store(file.path.text());
    const bool is_planted = site_.planted_link(file) != nullptr;
    notes_.add_lack(
        {.problem = sys::format("{} names {}, which is not inside{}", starter_.name, site_.caller.pasted(Path(word)),
                                is_secret ? " and may hold credentials" : ""),
         .fix = {{"ro", is_planted ? file.path : Path(word)}},
         .is_doubted = !starter_.is_untouched || !by_untouched || is_planted || is_secret,
         .stops_launch = starter_.is_guard && file.is_file()},
        site_.caller);
  }

  [[nodiscard]] bool is_imported(const Path& path) const {
    return std::ranges::any_of(imports_.imports,
                               [&](const plan::Import& import) { return path.is_within(import.target); });
  }

  [[nodiscard]] bool is_granted(const Resolved& file) const {
    const auto has = [&](const Path& path) {
      return std::ranges::any_of(finder_.steps, [&](const MountStep& step) { return path.is_within(step.target); });
    };
    return has(file.path) && std::ranges::all_of(file.links, [&](const sys::Link& link) {
             return has(link.path) || layout_.has_link(link.path);
           });
  }

  bool grant(const std::string& word, const Resolved& file, bool by_untouched) {
    const bool is_name = word.find('/') == std::string::npos;
    // A flag is refused a link that a command could have made.
    const std::string program = is_name                               ? word
                                : site_.planted_link(file) != nullptr ? file.path.text()
                                                                      : Path(spelling_of(word)).text();
    const std::string shown = is_name ? sys::shell_word(word) : site_.caller.pasted(Path(program));
    if (!by_untouched) {
      note(sys::format("needs {}, but a sandboxed command could have written the file that says so", shown),
           {{"program", program}});
      return false;
    }
    if (const std::string fault = finder_.add(word, Origin::hutch(starter_.name)); !fault.empty()) {
      note(sys::format("needs {}: {}", shown, fault));
      return false;
    }
    if (settings::is_script_name(file.path.name()) || site_.files.read_part(file.path, 0, 2) == "#!")
      scripts.push_back(file.path);
    return true;
  }

  void note(const std::string& problem, std::vector<plan::Lack::Option> doubted_fix = {}) {
    notes_.add_lack({.problem = sys::format("{} {}", starter_.name, problem),
                     .fix = std::move(doubted_fix),
                     .is_doubted = true,
                     .stops_launch = starter_.is_guard},
                    site_.caller);
  }

  const Imports& imports_;
  const Site& site_;
  const Layout& layout_;
  ProgramFinder& finder_;
  Notes& notes_;
  Starter starter_;
  std::set<std::string> seen_;
};

}  // namespace

GuardFiles add_settings_programs(const Imports& imports, const Site& site, const Layout& layout, ProgramFinder& finder,
                                 Notes& notes) {
  StarterPlanner servers(imports, site, layout, finder, notes);
  StarterPlanner hooks(imports, site, layout, finder, notes);
  // The user's own first: what they have brought, the others don't lack.
  for (const bool is_untouched : {true, false}) {
    for (const auto& read : imports.settings) {
      if (read.is_untouched != is_untouched) continue;
      for (const auto& server : settings::find_servers(read.document)) servers.add_server(server, read);
      for (const auto& hook : settings::find_hooks(read.document)) hooks.add_hook(hook, read);
    }
  }
  finder.packages.insert(finder.packages.end(), hooks.scripts.begin(), hooks.scripts.end());
  return std::move(hooks.guard_files);
}

void note_hidden_guards(const GuardFiles& files, const Layout& restricted, const Site& site, Notes& notes) {
  for (const auto& [path, guard] : files) {
    const MountStep& cover = restricted.cover(path);
    if (cover.purpose != Purpose::hide) continue;
    notes.add_lack({.problem = sys::format("{} needs {}, which {} hides; hide less", guard, site.caller.pasted(path),
                                           cover.origin.text),
                    .stops_launch = true},
                   site.caller);
  }
}

}  // namespace hutch::planner
