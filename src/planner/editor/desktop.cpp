#include "planner/editor/desktop.h"

#include <algorithm>

namespace hutch::planner {
namespace {

void add_desktop_program(plan::Plan& plan, std::string_view name, const std::string& script, const Origin& origin) {
  MountStep step = generated_step(Path(plan::desktop_programs) / name, "#!/bin/sh\n" + script, origin);
  step.mode = 0755;
  insert_step(plan.view.steps, std::move(step));
}

// A value that the user has chosen stays.
void set_unless_given(plan::Plan& plan, const std::string& name, const std::string& value, const Origin& origin) {
  if (std::ranges::count(plan.process.environment, name, &plan::Variable::name) == 0)
    plan.process.environment.push_back({name, value, false, origin});
}

std::optional<plan::Paste> find_clipboard(const Policy& policy, const Site& site, Notes& notes) {
  const config::Environment& environment = site.caller.environment;
  const bool has_wayland = environment.get("WAYLAND_DISPLAY").has_value();
  const bool has_x = environment.get("DISPLAY").has_value();
  if (!policy.process.pastes_path || !(has_wayland || has_x)) return std::nullopt;
  const Strings search_path = site.trusted_search_path();
  for (const bool uses_wayland : {true, false}) {
    const auto program = (uses_wayland ? has_wayland : has_x)
                             ? find_on_path(site.files, search_path, uses_wayland ? "wl-paste" : "xclip")
                             : std::nullopt;
    if (program && site.is_untouched(site.files.resolve(*program)))
      return plan::Paste{*policy.process.pastes_path, uses_wayland, *program};
  }
  notes.warnings.push_back(
      sys::format("Ctrl-V can paste no image until you install {}", has_wayland ? "wl-clipboard" : "xclip"));
  return std::nullopt;
}

void add_paste(plan::Plan& plan) {
  const Origin origin = Origin::hutch("pasted images");
  insert_step(plan.view.steps, {.kind = MountStep::Kind::tmpfs,
                                .target = Path(plan::paste_folder),
                                .size = plan::max_pasted_bytes * plan::most_pasted_images,
                                .purpose = Purpose::temporary,
                                .origin = origin});
  if (plan.paste->gives_path) return;
  const std::string script = sys::format(R"(image={}/{}
case " $* " in
  *" TARGETS "* | *" -l "* | *" --list-types "*) [ -s $image ] && echo image/png ;;
  *" image/png "*) exec cat $image ;;
  *) echo "hutch: the clipboard is outside; only an image that the user pastes with Ctrl-V is here" >&2; exit 1 ;;
esac
)",
                                         plan::paste_folder, plan::pasted_image);
  for (const char* name : {"xclip", "wl-paste"}) add_desktop_program(plan, name, script, origin);
  // Gemini CLI chooses between the two by it.
  set_unless_given(plan, "XDG_SESSION_TYPE", plan.paste->uses_wayland ? "wayland" : "x11", origin);
}

}  // namespace

void add_desktop(plan::Plan& plan, const Policy& policy, const Site& site, const Layout& layout, Notes& notes) {
  if (!plan.asking.is_on || layout.cover(Path(plan::desktop_programs)).kind != MountStep::Kind::tmpfs) return;
  const Origin origin = Origin::hutch("--ask");
  add_desktop_program(plan, "xdg-open", sys::format("exec {}/hutch __open -- \"$1\"\n", plan::Asking::programs),
                      origin);
  set_unless_given(plan, "BROWSER", sys::format("{}/xdg-open", plan::desktop_programs), origin);
  plan.paste = find_clipboard(policy, site, notes);
  if (plan.paste) add_paste(plan);
  std::ranges::find(plan.process.environment, "PATH", &plan::Variable::name)
      ->value.insert(0, sys::format("{}:", plan::desktop_programs));
}

}  // namespace hutch::planner
