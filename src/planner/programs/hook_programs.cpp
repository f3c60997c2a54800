#include "planner/programs/hook_programs.h"

#include <algorithm>

#include "planner/programs/references.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

class HookPlanner {
 public:
  HookPlanner(const ImportedHook& imported, const std::vector<plan::Import>& imports, const Site& site,
              const Layout& layout, ProgramFinder& finder)
      : imported_(imported), imports_(imports), site_(site), layout_(layout), finder_(finder) {}

  // What the host lacks is a shell's own word, or fails there too.
  void add_program(const std::string& word, bool is_untouched) {
    const bool is_name = word.find('/') == std::string::npos;
    const auto spelled = is_name ? find_on_path(site_.files, site_.caller.environment.search_path(), word) : word;
    if (!spelled || !spelled->starts_with('/')) return;
    const Resolved file = site_.files.resolve(*spelled);
    if (!file.is_file()) return;
    const bool is_copied = is_imported(Path(*spelled));
    if (is_copied || layout_.reaches(file)) {
      if (layout_.cover(file.path).purpose == Purpose::system || !seen_.insert(file.path).second) return;
      // Only its interpreter may be missing.
      for (const auto& program : find_references(site_.files, file.path, *spelled, site_.caller.home).programs)
        add_program(program, is_untouched && site_.is_untouched(file));
    } else if (!is_granted(file) || is_untouched) {
      grant(word, file, is_untouched);
    }
  }

  void add_argument(const std::string& word) {
    const Resolved file = word.starts_with('/') ? site_.files.resolve(word) : Resolved{.error = ENOENT};
    if (file.is_file() && (is_script_name(word) || site_.files.is_executable(file))) {
      add_program(word, imported_.is_untouched);
    } else if ((file.is_file() || file.is_directory()) && !layout_.reaches(file) && !layout_.store_of(file.path) &&
               !is_imported(Path(word)) && !is_granted(file) && layout_.mounts_within(file.path).empty()) {
      result.faults.push_back(sys::format("your {0} hook names {1}, which is not inside; to grant it: --ro {1}",
                                          imported_.hook.name, site_.caller.pasted(Path(word))));
    }
  }

  HookPrograms result;

 private:
  [[nodiscard]] bool is_imported(const Path& path) const {
    return std::ranges::any_of(imports_, [&](const plan::Import& import) { return path.is_within(import.target); });
  }

  [[nodiscard]] bool is_granted(const Resolved& file) const {
    return std::ranges::any_of(finder_.steps, [&](const MountStep& step) { return file.path.is_within(step.target); });
  }

  void grant(const std::string& word, const Resolved& file, bool is_untouched) {
    const auto& [name, line, is_guard] = imported_.hook;
    const std::string shown = word.starts_with('/') ? site_.caller.pasted(Path(word)) : sys::shell_word(word);
    const std::string fault =
        is_untouched ? finder_.add(word, Origin::hutch(sys::format("your {} hook", name)))
                     : "a sandboxed command could have written the file that names it; to grant it: --program " + shown;
    if (fault.empty()) {
      if (is_script_name(file.path.name()) || site_.files.read_part(file.path, 0, 2) == "#!")
        result.scripts.push_back(file.path);
      return;
    }
    const std::string text = sys::format("your {} hook needs {}: {}", name, shown, fault);
    if (is_guard) throw sys::Error("cannot start without a guard, since " + text);
    result.faults.push_back(text);
  }

  const ImportedHook& imported_;
  const std::vector<plan::Import>& imports_;
  const Site& site_;
  const Layout& layout_;
  ProgramFinder& finder_;
  std::set<Path> seen_;
};

}  // namespace

HookPrograms add_hook_programs(const ImportedHook& imported, const std::vector<plan::Import>& imports, const Site& site,
                               const Layout& layout, ProgramFinder& finder) {
  HookPlanner planner(imported, imports, site, layout, finder);
  for (const auto& words : settings::commands_in(imported.hook.line, site.caller.home)) {
    planner.add_program(words[0], imported.is_untouched);
    for (size_t i = 1; i < words.size(); ++i) planner.add_argument(words[i]);
  }
  return std::move(planner.result);
}

}  // namespace hutch::planner
