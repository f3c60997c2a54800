#pragma once

#include "plan/relay.h"

// What the user's editor and desktop do for the agent, which is never more than the plan allows.
namespace hutch::plan {

// Inside, on the loopback address: where Claude Code finds the editor.
constexpr uint16_t ide_port = 61075;

// Inside. The first holds what stands in for the desktop's programs.
constexpr std::string_view desktop_programs = "/run/hutch/desktop";
constexpr std::string_view paste_folder = "/run/hutch/paste";
constexpr std::string_view pasted_image = "clipboard.png";
constexpr size_t max_pasted_bytes = size_t{20} << 20;
constexpr size_t most_pasted_images = 8;

// The files that an editor may show or speak of. Paths are taken as they are spelled.
struct EditorScope {
  sys::Path project;  // Empty if there is none.
  sys::Paths concealed;

  [[nodiscard]] bool shows(std::string_view path) const;
  void fields(auto& each) { each(project, concealed); }
};

// The editor that started hutch in its terminal, as Claude Code's /ide finds it.
struct Ide {
  uint16_t port = 0;  // On the host's loopback address.

  // Only the broker knows these.
  Secret token;
  EditorScope scope;
  sys::Paths unwritable;  // Where a change would not reach the host from inside.

  void fields(auto& each) { each(port); }
};

// How an image of the clipboard reaches the command at the user's Ctrl-V.
struct Paste {
  bool gives_path = false;  // Or else it runs xclip or wl-paste itself.
  bool uses_wayland = false;
  std::string program;  // The host's.
};

// A page that the command wants opened.
struct Link {
  static constexpr size_t max_bytes = 1500;  // It must fit on a small screen.

  // Throws unless it is http or https, and can't be read as another host than it has.
  static Link parse(std::string_view url);

  [[nodiscard]] bool is_local() const;
  // The same page on a port of the host's.
  [[nodiscard]] std::string on_port(uint16_t other) const;

  std::string scheme;
  std::string host;
  uint16_t port = 0;
  std::string rest;
};

}  // namespace hutch::plan
