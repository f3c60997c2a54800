#include "supervisor/editor/clipboard.h"

#include <algorithm>

#include "supervisor/credentials/secret_source.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/process.h"

namespace hutch::supervisor {

Clipboard::Clipboard(plan::Paste paste, int root)
    : paste_(std::move(paste)),
      folder_(sys::open_exact(sys::relative_path(plan::paste_folder, "/"), O_PATH | O_DIRECTORY, 0, root)) {}

// Empty if there is none. Some owners answer with their text whatever is asked for, so the kinds come first.
std::string Clipboard::read_image() {
  // wl-paste starts cat by its name, and the caller's PATH may lead into the project.
  const Strings environment = outside_environment("/usr/bin:/bin:" + sys::parent_path(paste_.program));
  const auto ask = [&](const char* kind) {
    Strings words{paste_.program, "-selection", "clipboard", "-t", kind == nullptr ? "TARGETS" : kind, "-o"};
    if (paste_.uses_wayland)
      words = kind == nullptr ? Strings{paste_.program, "--list-types"} : Strings{paste_.program, "--type", kind};
    // An owner that has named the kinds is alive, and may take long to encode and send a large image.
    const std::chrono::seconds patience(kind == nullptr ? 5 : 30);
    return sys::run_program({.arguments = words, .environment = environment, .directory = "/"}, patience, -1,
                            plan::max_pasted_bytes + 1);
  };
  const Strings kinds = sys::split(ask(nullptr).text, '\n');
  if (!sys::contains(kinds, "image/png")) {
    if (std::ranges::any_of(kinds, [](const std::string& kind) { return kind.starts_with("image/"); }))
      throw sys::Error("it is no PNG");
    return "";
  }
  sys::Output image = ask("image/png");
  if (image.text.size() > plan::max_pasted_bytes)
    throw sys::Error("it is over " + sys::size_text(plan::max_pasted_bytes));
  if (image.wait_status != 0 || !image.text.starts_with("\x89PNG\r\n\x1a\n"))
    throw sys::Error("it could not be read as a PNG");
  return std::move(image.text);
}

std::optional<std::string> Clipboard::paste() try {
  // An agent reads a path only when the prompt is sent, so several must last.
  const auto name_of = [&](size_t number) {
    return paste_.gives_path ? sys::format("{}.png", number) : std::string(plan::pasted_image);
  };
  if (!paste_.gives_path) sys::remove_tree(name_of(0), folder_.get());
  const std::string image = read_image();
  if (image.empty()) return std::nullopt;
  const std::string name = name_of(++count_);
  sys::remove_tree(name_of(count_ - plan::most_pasted_images), folder_.get());
  sys::write_all(sys::open_exact(name, O_WRONLY | O_CREAT | O_EXCL, 0644, folder_.get()).get(), image);
  if (!paste_.gives_path) return std::nullopt;
  return sys::format("\x1b[200~{}/{}\x1b[201~", plan::paste_folder, name);
} catch (const sys::Error& error) {
  const std::string note = sys::format(
      "an image of the clipboard was not pasted: {}; save it in the project, and name that file", error.what());
  if (!sys::contains(notes, note)) notes.push_back(note);
  return std::nullopt;
}

}  // namespace hutch::supervisor
