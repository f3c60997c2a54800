"""A terminal that a test types into."""

import re

import pytest

from harness import wait_until
from lull import lull


class Terminal:
    """An interactive bash in tmux."""

    def __init__(self, host, patience=90, size=(100, 40)):
        self.host, self.patience = host, patience
        host.env["PS1"] = "outer$ "
        self.tmux("new-session", "-d", "-x", size[0], "-y", size[1], "env PS1='outer$ ' bash --norc")
        host.cleanup.callback(self.tmux, "kill-server")
        self.expect("outer$")

    def tmux(self, *words):
        return self.host.call(["tmux", "-S", self.host.root / "tmux", "-f", "/dev/null", *words]).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def enter(self, line):
        self.press("-l", line)
        self.press("Enter")

    def screen(self):
        return self.tmux("capture-pane", "-p", "-J")

    def picture(self):
        """The cursor and the modes, the text, and each character with its style."""
        modes = "cursor_x cursor_y cursor_flag alternate_on mouse_any_flag keypad_cursor_flag scroll_region_lower"
        display = ["display", "-p", " ".join(f"#{{{mode}}}" for mode in modes.split())]
        # In one call, so that no output comes between them.
        state, *rows = self.tmux(*display, ";", "capture-pane", "-p", ";", "capture-pane", "-pe").split("\n")[:-1]
        text, styled = "\n".join(rows[: len(rows) // 2]), "\n".join(rows[len(rows) // 2:])
        style, cells = {}, []
        for codes, character in re.findall(r"\x1b\[([\d;:]*)m|\x1b\].*?\x1b\\|(\S)", styled):
            for code in re.findall(r"[345]8;5;\d+|[345]8;2;\d+;\d+;\d+|[\d:]+", codes):
                kind = code[0] + "x" if re.match(r"[34]\d", code) else "3x" if re.match(r"9\d", code) else code[0]
                style = {} if code == "0" else {**style, kind: code.partition(":")[0]}
            if character and character not in "\x0e\x0f":
                cells.append((character, sorted(set(style.values()) - {"39", "49"})))
        return state, text, cells

    def await_(self, condition, what):
        try:
            return wait_until(condition, self.patience)
        except AssertionError:
            pytest.fail(f"never saw {what!r} in:\n{self.screen()}")

    def expect(self, text):
        self.await_(lambda: text in self.screen(), text)

    def at_prompt(self, prompt="outer$"):
        self.await_(lambda: self.screen().rstrip().endswith(prompt), prompt)

    def choose(self, prompt, *keys):
        """Agents ignore keys for a moment after a dialog opens, and take two that they read at once for a paste."""
        self.expect(prompt)
        lull(1)
        for key in keys:
            self.press(key)
            lull(0.2)

    def say(self, text, until):
        """For an agent, an Enter right behind the text would count as part of a paste. While its hooks run it may drop
        the key, so if it goes to sleep before the text or condition `until` shows, the key is pressed again."""
        is_taken = until if callable(until) else lambda: until in self.screen()
        self.press("-l", text)
        self.expect(text)
        lull(0.7)
        for _ in range(3):
            self.press("Enter")
            if lull(4, until=is_taken):
                return
        self.await_(is_taken, until)
