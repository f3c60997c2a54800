#include "supervisor/editor/browser.h"

#include "plan/state_paths.h"
#include "sys/files.h"
#include "sys/process.h"

namespace hutch::supervisor {
namespace {

// $BROWSER is a list of commands, in which %s may stand for the URL.
std::optional<Strings> browser_command(const std::string& choice, const std::string& url, const sys::Path& state) {
  const std::string whole = sys::real_path(choice).value_or("");
  Strings words = choice.starts_with('/') && !whole.empty() ? Strings{choice} : sys::split(choice, ' ');
  if (words.empty()) return std::nullopt;
  const auto program = words[0].starts_with('/') ? plan::trusted_real_path(state, words[0])
                                                 : plan::find_trusted_program(state, words[0]);
  if (!program || ::access(program->c_str(), X_OK) != 0) return std::nullopt;
  words[0] = *program;
  std::erase(words, "%s");
  words.push_back(url);
  return words;
}

}  // namespace

bool open_in_browser(const std::string& url, const config::Caller& caller) {
  const sys::Path state(sys::real_path(caller.state_directory).value_or(caller.state_directory));
  Strings environment = plan::trusted_environment(state);
  std::erase_if(environment, [](const std::string& entry) { return entry.starts_with("BROWSER="); });
  for (const auto& choice : sys::split(sys::get_env("BROWSER").value_or("") + ":xdg-open", ':')) {
    const auto command = browser_command(choice, url, state);
    if (!command) continue;
    // By way of a child that ends at once, since the browser may outlive the run.
    return sys::fork_child([&] {
             sys::spawn(
                 {.arguments = *command, .environment = environment, .descriptors = {-1, -1, -1}, .directory = "/"})
                 .abandon();
             return 0;
           }).wait() == 0;
  }
  return false;
}

}  // namespace hutch::supervisor
