#include "cli/status_watch.h"

#include <algorithm>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/status_entries.h"
#include "cli/status_screen.h"
#include "supervisor/terminal/front.h"
#include "supervisor/terminal/key_reader.h"
#include "sys/files.h"

namespace hutch::cli {
namespace {

class StatusWatch {
 public:
  StatusWatch()
      : signals_(sys::catch_signals(
            {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE, SIGTSTP, SIGCONT, SIGWINCH})),
        overviewer_(loop_, Milliseconds(300)) {}

  int run() {
    const sys::Watch signals = loop_.on(signals_.get(), [this] { hear_signal(); });
    const sys::Watch keys = loop_.on(STDIN_FILENO, [this] { read_keys(); });
    overviewer_.counter.on_counted = [this] {
      overviewer_.collect_counts();
      update();
    };
    screen_.enter();
    tick();
    while (!status_) loop_.run_once();
    return *status_;
  }

 private:
  void tick() {
    overviewer_.look();
    update();
    timer_ = loop_.after(std::chrono::seconds(1), [this] { tick(); });
  }

  // The choice stays with its sandbox, wherever that moves.
  void update() {
    std::vector<StatusEntry> entries = entries_of(overviewer_.latest, overviewer_.caller);
    const auto same = std::ranges::find_if(entries, [&](const StatusEntry& entry) {
      return chosen() != nullptr && entry.name == chosen()->name && entry.is_live == chosen()->is_live &&
             (entry.is_live || entry.kind == chosen()->kind);
    });
    chosen_ =
        same != entries.end() ? same - entries.begin() : std::min(chosen_, std::max<size_t>(entries.size(), 1) - 1);
    entries_ = std::move(entries);
    draw();
  }

  [[nodiscard]] const StatusEntry* chosen() const { return chosen_ < entries_.size() ? &entries_[chosen_] : nullptr; }

  // The last column stays free, since erasing from there would take its character.
  void add(std::vector<StatusScreen::Line>& lines, const std::string& text, std::string_view style,
           size_t indent) const {
    for (auto& piece : wrap_line(text, screen_.width() - 1, indent)) lines.push_back({std::move(piece), style});
  }

  void draw() {
    constexpr size_t indent = 13;
    std::vector<StatusScreen::Line> body;
    size_t first = 0;
    size_t last = 0;
    for (const auto& entry : entries_) {
      const bool is_chosen = &entry == chosen();
      if (is_chosen) first = body.size();
      const Strings lines = entry.lines();
      add(body, (is_chosen ? "> " : "  ") + lines[0], is_chosen ? "1;7" : entry.kind == "waiting" ? "1" : "0", indent);
      for (size_t i = 1; i < lines.size(); ++i) add(body, "  " + lines[i], "0", indent);
      if (is_chosen) last = body.size();
    }
    for (const auto& line : remarks_on(overviewer_.latest, overviewer_.caller)) add(body, line, "0", 0);

    std::vector<StatusScreen::Line> foot;
    for (const auto& line : said_) add(foot, line, "1", 0);
    foot.resize(std::min(foot.size(), screen_.height() / 2));
    foot.push_back({"Up/Down choose   Enter attach   a answer   q quit", "2"});
    const size_t room = screen_.height() - std::min(screen_.height(), foot.size() + 1);
    top_ = std::min({std::max(top_, last - std::min(last, room)), first, body.size() - std::min(body.size(), room)});

    const auto waiting = std::ranges::count(entries_, "waiting", &StatusEntry::kind);
    std::vector<StatusScreen::Line> lines{
        {sys::format("hutch status: {}{}{}", sys::printable(overviewer_.caller.shown(overviewer_.latest.project)),
                     waiting > 0 ? sys::format(", {} waiting", waiting) : "",
                     body.size() > room ? sys::format(" ({} of {})", chosen_ + 1, entries_.size()) : ""),
         "1"}};
    lines.insert(lines.end(), body.begin() + top_, body.end());
    lines.resize(room + 1);
    lines.insert(lines.end(), foot.begin(), foot.end());
    screen_.draw(std::move(lines));
  }

  void read_keys() {
    std::array<char, 256> block{};
    const ssize_t size = sys::attempt(::read, STDIN_FILENO, block.data(), block.size());
    if (size <= 0) {
      status_ = 128 + SIGHUP;
      return;
    }
    said_.clear();
    keys_.begin_input();
    for (const char byte : std::string_view(block.data(), size)) {
      if (keys_.feed(byte).token == sys::EscapeParser::Token::none) continue;
      // In its other mode, an arrow is ESC O and a letter.
      const std::string key =
          std::exchange(has_arrow_prefix_, keys_.text() == "\x1bO") ? "\x1b[" + keys_.text() : keys_.text();
      if (sys::is_one_of(key, {"\x1b[A", "k"}) && chosen_ > 0) --chosen_;
      if (sys::is_one_of(key, {"\x1b[B", "j"}) && chosen_ + 1 < entries_.size()) ++chosen_;
      if (key == "q") status_ = 0;
      if (key == "\f") screen_.measure();
      if (sys::is_one_of(key, {"\n", "\r", "a"}) && chosen() != nullptr && !status_) {
        act(key != "a");
        break;
      }
    }
    if (!status_) draw();
  }

  void act(bool attaches) {
    const StatusEntry entry = *chosen();
    if (attaches && entry.can_attach) {
      if (step_aside([&] { return attach_to(entry.name); }) != 0 && !status_) {
        step_aside([] { return read_answer("Press Enter to go back to the list. ") ? 0 : 1; });
      }
    } else if (entry.has_requests) {
      // What it says would be covered at once.
      const sys::Fd said = sys::memory_file();
      step_aside([&] {
        sys::must("keep the messages", ::dup2, said.get(), STDERR_FILENO);
        return requests_command({.operands = {entry.name}});
      });
      said_ = sys::split(sys::printable(sys::read_from_start(said), "\n"), '\n');
    } else {
      said_ = {sys::printable(sys::format("{} has {}; {}", entry.name,
                                          attaches ? "no terminal to attach to" : "no request", entry.details.back()))};
      return;
    }
    if (status_) return;
    screen_.enter();
    tick();
  }

  // Lets a command have the terminal. It is another process, so that Ctrl-C there leads back here.
  int step_aside(const std::function<int()>& command) {
    screen_.leave();
    sys::Child child = sys::fork_child([&] {
      sigset_t none;
      sigemptyset(&none);
      ::sigprocmask(SIG_SETMASK, &none, nullptr);
      return command();
    });
    sys::EventLoop loop;
    bool has_ended = false;
    const sys::Watch signals = loop.on(signals_.get(), [&] {
      while (const auto number = sys::next_signal(signals_.get())) {
        if (number == SIGTSTP) supervisor::stop_until_resumed(false);
        if (number != SIGTERM && number != SIGHUP) continue;
        child.signal(*number);
        status_ = 128 + *number;
      }
    });
    const sys::Watch end = loop.on(child.pidfd(), [&] { has_ended = true; });
    while (!has_ended) loop.run_once();
    return sys::shell_status(child.wait());
  }

  void hear_signal() {
    const auto number = sys::next_signal(signals_.get());
    if (!number) return;
    if (number == SIGTSTP) {
      screen_.leave();
      supervisor::stop_until_resumed(false);
    } else if (number != SIGCONT && number != SIGWINCH) {
      status_ = 128 + *number;
      return;
    }
    number == SIGWINCH ? screen_.measure() : screen_.enter();
    draw();
  }

  sys::EventLoop loop_;
  sys::Fd signals_;
  Overviewer overviewer_;
  StatusScreen screen_;
  supervisor::KeyReader keys_;
  bool has_arrow_prefix_ = false;
  std::vector<StatusEntry> entries_;
  size_t chosen_ = 0;
  size_t top_ = 0;  // The first of the entries' lines that is shown.
  Strings said_;
  std::optional<int> status_;
  sys::Watch timer_;
};

}  // namespace

int watch_status() {
  if (::isatty(STDIN_FILENO) == 0 || ::isatty(STDOUT_FILENO) == 0 || sys::get_env("TERM") == "dumb")
    throw sys::Error("--watch needs a terminal; a program can call `hutch status --json` instead");
  return StatusWatch().run();
}

}  // namespace hutch::cli
