#include "changes/watch/masked_copy.h"

#include "sandbox/mount_sources.h"
#include "settings/dotenv.h"
#include "settings/guarded_io.h"
#include "settings/secret_files.h"
#include "settings/shapes.h"
#include "sys/error.h"

namespace hutch::changes {

MaskedCopy::MaskedCopy(const plan::MountStep& step, int copies)
    : path_(step.target),
      folder_(sys::try_open_exact(path_.parent(), O_PATH | O_DIRECTORY)),
      copy_(sys::open_exact(sandbox::Scratch::name_of(step), O_RDWR, 0, copies)),
      shown_(step.content) {}

std::optional<std::string> MaskedCopy::read_real() const {
  auto text = settings::read_exactly(path_.name(), folder_.get());
  return text && text->find('\0') == std::string::npos ? text : std::nullopt;
}

void MaskedCopy::keep_up(Rounds& rounds) try {
  rounds.watch(folder_.get());
  const auto real = read_real();
  std::string now = real ? settings::masked_dotenv(*real).content.value_or("") : shown_;
  if (now == shown_) return;
  const std::string text = settings::with_dotenv_edits(now, shown_, sys::read_from_start(copy_));
  sys::must("update a copy", ::lseek, copy_.get(), 0, SEEK_SET);
  sys::write_all(copy_.get(), text);
  sys::must("update a copy", ::ftruncate, copy_.get(), text.size());
  shown_ = std::move(now);
} catch (const sys::Error&) {
  return;  // The next round tries again.
}

// As `cp .env .env.local` makes, which the host's programs would prefer to the real one.
sys::Paths MaskedCopy::find_copies() const try {
  sys::Paths found;
  for (const auto& entry : sys::list_directory(".", folder_.get())) {
    if (entry.name == path_.name() || settings::secret_format_of("", entry.name) != settings::Format::dotenv) continue;
    const auto status = sys::try_lstat(entry.name, folder_.get());
    if (status && sys::nanoseconds(status->st_ctim) >= began_ &&
        settings::holds(settings::read_exactly(entry.name, folder_.get()).value_or(""), settings::mask))
      found.push_back(path_.parent() / entry.name);
  }
  return found;
} catch (const sys::Error&) {
  return {};  // The folder is gone.
}

Strings MaskedCopy::finish(const sys::Path& project) {
  const std::string name = sys::shell_word(sys::relative_path(path_, project));
  try {
    const std::string edited = sys::read_from_start(std::exchange(copy_, {}));
    if (edited == shown_) return {};
    const auto real = read_real();
    if (!real || edited.find('\0') != std::string::npos) throw sys::Error("it is gone, or no longer text");
    const settings::DotenvEdits edits = settings::judge_dotenv_edits(*real, shown_, edited);
    Strings lines;
    if (!edits.added.empty()) {
      // In place, because a rename would take the cover off it in the project's other sandboxes.
      sys::write_all(sys::open_exact(path_.name(), O_WRONLY | O_APPEND | O_NONBLOCK, 0, folder_.get()).get(),
                     edits.added);
      lines.push_back(sys::format("the command added {:.500} to {}", sys::listed(edits.added_names), name));
    }
    if (!edits.refused.empty()) {
      lines.push_back(sys::format(
          "the command's change to {0:.500} in {1} was not kept, since it could replace or reveal a real value; "
          "make it yourself, or next time add --unhide {1}",
          sys::listed(edits.refused), name));
    }
    return lines;
  } catch (const sys::Error& error) {
    return {sys::format("the command's changes to {} were not kept: {}", name, error.what())};
  }
}

}  // namespace hutch::changes
