#include <algorithm>

#include "cli/commands.h"
#include "cli/output.h"
#include "history/apply.h"
#include "history/patch.h"
#include "history/validate.h"
#include "plan/json.h"
#include "sys/error.h"

namespace hutch::cli {
namespace {

using history::Change;
using history::Draft;

sys::Path state_directory() {
  const sys::Path path = config::Caller::current().state_directory;
  return sys::Path(sys::real_path(path).value_or(path));
}

void print_for_terminal(const history::FilePatch& patch) {
  const bool colour = !sys::get_env("NO_COLOR");
  bool in_header = true;
  for (const auto& line : sys::split(patch.text, '\n')) {
    in_header = line.starts_with("diff --git ") || (in_header && !line.starts_with("@@"));
    const size_t kind = std::string_view("-+@").find(line[0]);
    const std::string style = in_header                        ? "1"
                              : kind == std::string_view::npos ? "0"
                                                               : std::array{"31", "32", "36"}.at(kind);
    print(colour ? sys::format("\x1b[{}m{}\x1b[0m\n", style, sys::printable(line, "\t"))
                 : sys::printable(line, "\t") + "\n");
  }
}

void print_stat(const Draft& from, const std::vector<Change>& changes, const std::vector<history::FilePatch>& patches) {
  std::map<const Change*, const history::FilePatch*> patch_of;
  for (const auto& patch : patches) patch_of[patch.change] = &patch;
  std::vector<Strings> rows;
  size_t added = 0;
  size_t removed = 0;
  for (const auto& change : changes) {
    if (!change.involves_a_file()) continue;
    const history::FilePatch* patch = patch_of[&change];
    added += patch != nullptr ? patch->added : 0;
    removed += patch != nullptr ? patch->removed : 0;
    const std::string size = patch == nullptr ? ""
                             : patch->binary  ? "binary"
                                              : sys::format("+{} -{}", patch->added, patch->removed);
    rows.push_back({!change.host      ? "new"
                    : !change.drafted ? "deleted"
                                      : "changed",
                    change.path, size,
                    history::objection_to(from, change, from.holds() ? Strings{change.path} : Strings{}).value_or("")});
  }
  print_table(rows, " ");
  print_line(sys::format(" {} changed, {}(+), {}(-)", sys::counted(rows.size(), "file"),
                         sys::counted(added, "insertion"), sys::counted(removed, "deletion")));
}

}  // namespace

int drafts_command(const Arguments& arguments) {
  const sys::Path state = state_directory();
  boost::json::array list;
  std::vector<Strings> rows{{"NAME", "CREATED", "PROJECT"}};
  for (const auto& name : history::draft_names(state)) {
    try {
      Draft one(state, name, Draft::Access::read);
      one.load();
      const std::string& project = one.holds() ? one.held_for : one.project;
      list.push_back(
          {{"name", name}, {"created", one.created}, {"project", plan::json_text(project)}, {"held", one.holds()}});
      rows.push_back({name, one.created, project, one.holds() ? "protected files" : ""});
    } catch (const sys::Error& error) {
      sys::tell(error.what());
    }
  }
  print_listing(arguments.has("json"), list, rows);
  return 0;
}

int diff_command(const Arguments& arguments) {
  Draft from(state_directory(), arguments.operands[0], Draft::Access::read);
  from.load();
  history::override_own_permissions();
  std::vector<Change> changes = history::find_changes(from);
  history::record_identities(from, changes);
  const Strings named =
      history::select_paths(from, Strings(arguments.operands.begin() + 1, arguments.operands.end()), changes);
  // git apply refuses paths in .git, so they appear only when named.
  const bool with_git =
      from.holds() || std::ranges::any_of(named, [](const auto& path) { return Change{.path = path}.is_git_data(); });
  std::erase_if(changes, [&](const Change& change) {
    if (!history::is_selected(named, change.path)) return true;
    const bool left_out = change.is_git_data() && !with_git;
    if (left_out && history::is_protected(from, change) && change.involves_a_file() &&
        !change.path.ends_with(".sample")) {
      sys::tell(sys::format("the protected file {} changed too; name it to see how", change.path));
    }
    return left_out;
  });
  const bool to_terminal = ::isatty(STDOUT_FILENO) != 0;
  const auto patches = history::make_patches(from, changes, !to_terminal && !arguments.has("stat"));
  if (arguments.has("stat")) {
    print_stat(from, changes, patches);
    return 0;
  }
  for (const auto& patch : patches) to_terminal ? print_for_terminal(patch) : print(patch.text);
  return 0;
}

int apply_command(const Arguments& arguments) {
  Draft from(state_directory(), arguments.operands[0], Draft::Access::write);
  from.load();
  history::override_own_permissions();
  history::Applied applied;
  try {
    applied = history::apply(from, Strings(arguments.operands.begin() + 1, arguments.operands.end()));
  } catch (const sys::Error& error) {
    throw sys::Error(error.what() +
                     std::string(error.code() != 0 ? "; nothing is lost: mend that, and apply again" : ""));
  }
  for (const auto& refusal : applied.refusals) sys::tell(refusal);
  if (!applied.refusals.empty()) {
    throw sys::Error(sys::format("nothing was changed; to land only some paths: hutch apply {} PATH...",
                                 sys::shell_word(from.name)));
  }
  print_line(sys::format("applied {} to {}", sys::counted(applied.files, "file"), from.project));
  if (!applied.replaced.empty()) {
    print_line(sys::format("what they replaced is in {} until: hutch discard {}", applied.replaced,
                           sys::shell_word(from.name)));
  }
  return 0;
}

int discard_command(const Arguments& arguments) {
  Draft unwanted(state_directory(), arguments.operands[0], Draft::Access::write);
  try {
    unwanted.load();
    history::remove_leftovers(unwanted);
  } catch (const sys::Error&) {
    unwanted.applying.clear();  // One with a damaged record can be discarded all the same.
  }
  unwanted.discard();
  return 0;
}

}  // namespace hutch::cli
