#include "hazards/table.h"

#include <algorithm>
#include <array>
#include <vector>

#include "sys/glob.h"

namespace hutch::hazards {
namespace {

// clang-format off
constexpr auto table = std::to_array<Hazard>({
    // Agents
    {".claude", "Claude Code", ".claude"},
    {".mcp.json", "Claude Code and other MCP clients"},
    {".codex", "Codex"},
    {".gemini", "Gemini CLI"},
    {".qwen", "Qwen Code"},
    {".opencode", "opencode"},
    {"opencode.json", "opencode"},
    {"opencode.jsonc", "opencode"},
    {"tui.json", "opencode"},
    {"tui.jsonc", "opencode"},
    {".cursor", "Cursor", ".cursor .cursor-server .config/Cursor"},
    {".windsurf", "Windsurf", ".windsurf .windsurf-server"},
    {".devin", "Devin"},
    {".github/hooks", "Copilot"},
    {".github/copilot", "Copilot CLI"},
    {".github/extensions", "Copilot CLI"},
    {".github/agents", "Copilot"},
    {".github/mcp.json", "Copilot CLI"},
    {".github/lsp.json", "Copilot CLI"},
    {".kiro", "Kiro", ".kiro"},
    {".amazonq", "Amazon Q"},
    {".roo", "Roo Code"},
    {".kilo", "Kilo Code"},
    {".kilocode", "Kilo Code"},
    {"kilo.json", "Kilo Code"},
    {"kilo.jsonc", "Kilo Code"},
    {".cline", "Cline"},
    {".clinerules/hooks", "Cline"},
    {".continue", "Continue"},
    {".aider.conf.yml", "Aider"},
    {".agents/plugins", "Codex and Goose"},
    {".agents/hooks.json", "Antigravity"},
    {".agents/mcp_config.json", "Antigravity"},
    {".amp", "Amp"},
    {".factory", "Factory Droid"},
    {".crush", "Crush"},
    {".crush.json", "Crush"},
    {"crush.json", "Crush"},
    {".crushrc", "Crush"},
    {"crushrc", "Crush"},
    {".junie", "Junie"},
    {".augment", "Augment"},
    {".trae", "Trae"},
    {".pi", "pi"},
    {".omp", "oh-my-pi"},
    {".vibe", "Mistral Vibe"},
    {".grok", "Grok Build"},
    {".openhands", "OpenHands"},
    {".qoder", "Qoder"},
    {".codebuddy", "CodeBuddy"},
    {".deepagents", "Deep Agents CLI"},
    {".warp", "Warp"},
    // Editors
    {".vscode", "VS Code", ".vscode .vscode-server .vscode-oss .vscode-insiders .config/Code .cursor"},
    {"*.code-workspace", "VS Code"},
    {".devcontainer", "Dev Containers"},
    {".devcontainer.json", "Dev Containers"},
    {".idea", "JetBrains", ".config/JetBrains .cache/JetBrains .local/share/JetBrains"},
    {".run", "JetBrains"},
    {".ai/mcp", "JetBrains"},
    {"*.ipr", "JetBrains"},
    {"*.iws", "JetBrains"},
    {".zed", "Zed", ".config/zed .zed_server"},
    {".helix", "Helix"},
    {"*.sublime-project", "Sublime Text"},
    {".exrc", "Vim and Neovim"},
    {".vimrc", "Vim"},
    {"_vimrc", "Vim"},
    {".gvimrc", "Vim"},
    {"_gvimrc", "Vim"},
    {"_exrc", "Vim"},
    {".nvimrc", "Neovim"},
    {".nvim.lua", "Neovim"},
    {".lazy.lua", "lazy.nvim"},
    {".neoconf.json", "neoconf.nvim"},
    {".lvimrc", "vim-localvimrc"},
    {".vim/coc-settings.json", "coc.nvim"},
    {".ycm_extra_conf.py", "YouCompleteMe"},
    {".dir-locals*.el", "Emacs"},
    // Shell hooks
    {".envrc", "direnv"},
    {".envrc.local", "direnv"},
    {".envrc.private", "direnv"},
    {".direnv/*.rc", "nix-direnv"},
    {".direnv/bin", "nix-direnv"},
    {"mise.toml", "mise"},
    {"mise.*.toml", "mise"},
    {".mise*.toml", "mise"},
    {".mise", "mise"},
    {"mise/config*.toml", "mise"},
    {"mise/conf.d", "mise"},
    {".config/mise", "mise"},
    {".config/mise*.toml", "mise"},
    {"mise-tasks", "mise"},
    {".mise-tasks", "mise"},
    {"mise/tasks", "mise"},
    {".tool-versions", "mise"},
    {".rtx*.toml", "mise"},
    {".autoenv*.zsh", "zsh-autoenv"},
    {".env.leave", "autoenv"},
    {".shadowenv.d", "shadowenv"},
    {"devenv.nix", "devenv"},
    {"devenv.yaml", "devenv"},
    {"devenv.local.*", "devenv"},
    {".devenv/*.sh", "devenv"},
    {".flox", "Flox"},
    {"devbox.json", "Devbox"},
    {".devbox/gen", "Devbox"},
    {".rvmrc", "RVM"},
    // Hook managers
    {".husky", "husky"},
    {".huskyrc*", "husky"},
    {"husky.config.*", "husky"},
    {"lefthook.y*ml", "lefthook"},
    {"lefthook.toml", "lefthook"},
    {"lefthook.json*", "lefthook"},
    {"lefthook-local.*", "lefthook"},
    {".lefthook*", "lefthook"},
    {".config/lefthook*", "lefthook"},
    {".pre-commit-config.y*ml", "pre-commit"},
    {"prek.toml", "prek"},
    {".overcommit.yml", "overcommit"},
    {".local-overcommit.yml", "overcommit"},
    {".git-hooks", "overcommit"},
    {".githooks", "git (core.hooksPath)"},
    {"hk.pkl", "hk"},
    {"hk.local.pkl", "hk"},
    {".config/hk*.pkl", "hk"},
    {".hkrc.pkl", "hk"},
    {"hk.toml", "hk"},
    {".lintstagedrc*", "lint-staged"},
    {"lint-staged.config.*", "lint-staged"},
    {".nano-staged.*", "nano-staged"},
    {"nano-staged.*js", "nano-staged"},
    {"nano-staged.json", "nano-staged"},
    {".nanostagedrc", "nano-staged"},
    {".simple-git-hooks.*", "simple-git-hooks"},
    {"simple-git-hooks.*js", "simple-git-hooks"},
    {"simple-git-hooks.json", "simple-git-hooks"},
    {".cargo-husky", "cargo-husky"},
    {".rusty-hook.toml", "rusty-hook"},
    {"rusty-hook.toml", "rusty-hook"},
    {"captainhook*.json", "CaptainHook"},
    {"grumphp.y*", "GrumPHP"},
    {"grumphp.dist.y*ml", "GrumPHP"},
    {".vite-hooks", "Vite+"},
});
// clang-format on

// Claude Code's checkouts, which are ordinary work, and have settings of their own.
constexpr std::string_view work_folder = ".claude/worktrees";

// Some file systems ignore case.
bool is_alike(std::string_view lower, std::string_view text) {
  return std::ranges::equal(lower, text,
                            [](char a, char b) { return a == b || (b >= 'A' && b <= 'Z' && a == b + ('a' - 'A')); });
}

struct Pattern {
  std::string_view folder;
  std::string_view start;
  std::string_view ending;
  bool has_star = false;

  [[nodiscard]] bool matches(std::string_view name) const {
    if (!has_star) return is_alike(start, name);
    return name.size() >= start.size() + ending.size() && is_alike(start, name.substr(0, start.size())) &&
           is_alike(ending, name.substr(name.size() - ending.size()));
  }
};

constexpr auto patterns = [] {
  std::array<Pattern, table.size()> all{};
  for (size_t i = 0; i < all.size(); ++i) {
    std::string_view name = table.at(i).name;
    Pattern& pattern = all.at(i);
    if (const size_t slash = name.find('/'); slash != std::string_view::npos) {
      pattern.folder = name.substr(0, slash);
      name.remove_prefix(slash + 1);
    }
    const size_t star = name.find('*');
    pattern.has_star = star != std::string_view::npos;
    pattern.start = name.substr(0, star);
    pattern.ending = pattern.has_star ? name.substr(star + 1) : "";
  }
  return all;
}();

// Every name in a project is looked up, so each meets only the patterns with its first letter, and those with none.
const std::vector<Pattern>& patterns_starting_with(unsigned char letter) {
  static const auto by_letter = [] {
    std::array<std::vector<Pattern>, 128> all;
    for (const Pattern& pattern : patterns) all.at(pattern.start.empty() ? 0 : pattern.start[0]).push_back(pattern);
    return all;
  }();
  return by_letter.at(letter < by_letter.size() ? std::tolower(letter) : 0);
}

}  // namespace

std::span<const Hazard> all_hazards() { return table; }

std::span<const Hazard> hook_manager_hazards() {
  return {std::ranges::find(table, ".husky", &Hazard::name), table.end()};
}

bool names_hazard(std::string_view folder, std::string_view name, bool is_link) {
  const auto matches = [&](const Pattern& pattern) {
    return (pattern.folder.empty() || is_alike(pattern.folder, folder)) && pattern.matches(name);
  };
  const auto is_its_folder = [&](const Pattern& pattern) { return is_alike(pattern.folder, name); };
  return !name.empty() && (std::ranges::any_of(patterns_starting_with(name[0]), matches) ||
                           std::ranges::any_of(patterns_starting_with(0), matches) ||
                           (is_link && std::ranges::any_of(patterns, is_its_folder)));
}

std::string hazard_above(std::string_view path, bool is_link) {
  std::string_view folder;
  for (size_t at = 0; at < path.size();) {
    const size_t end = std::min(path.find('/', at), path.size());
    const std::string_view name = path.substr(at, end - at);
    const std::string_view rest = path.substr(at);
    if (holds_dependencies(name) || name == ".git") return "";
    const bool is_work = rest.starts_with(work_folder) && rest.substr(work_folder.size()).starts_with('/');
    if (!is_work && names_hazard(folder, name, is_link && end == path.size())) return std::string(path.substr(0, end));
    folder = name;
    at = end + 1;
  }
  return "";
}

bool is_lifted(const std::string& path, const Strings& unguarded) {
  return std::ranges::any_of(unguarded, [&](const std::string& pattern) {
    const bool is_below_work = pattern.ends_with(work_folder) && !sys::matches_glob(pattern, path);
    return !is_below_work && sys::is_within_any_glob(path, {pattern});
  });
}

bool holds_dependencies(std::string_view folder) {
  return sys::is_one_of(folder, {"node_modules", "site-packages", "__pycache__", ".pnpm-store"});
}

}  // namespace hutch::hazards
