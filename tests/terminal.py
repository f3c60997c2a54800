"""A terminal that a test types into."""

import re
import time

import pytest

from harness import wait_until


class Terminal:
    """An interactive bash in tmux."""

    def __init__(self, host, patience=45, size=(100, 40)):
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
        state = self.tmux("display", "-p", " ".join(f"#{{{mode}}}" for mode in modes.split()))
        style, cells = {}, []
        for codes, character in re.findall(r"\x1b\[([\d;:]*)m|\x1b\].*?\x1b\\|(\S)", self.tmux("capture-pane", "-pe")):
            for code in re.findall(r"[345]8;5;\d+|[345]8;2;\d+;\d+;\d+|[\d:]+", codes):
                kind = code[0] + "x" if re.match(r"[34]\d", code) else "3x" if re.match(r"9\d", code) else code[0]
                style = {} if code == "0" else {**style, kind: code.partition(":")[0]}
            if character and character not in "\x0e\x0f":
                cells.append((character, sorted(set(style.values()) - {"39", "49"})))
        return state, self.tmux("capture-pane", "-p"), cells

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
        """Agents ignore keys for a moment after a dialog opens."""
        self.expect(prompt)
        time.sleep(1)
        for key in keys:
            self.press(key)
            time.sleep(0.2)

    def say(self, text, until=None):
        """For an agent, an Enter right behind the text would count as part of a paste. While its last turn's hooks
        run, it may ignore the key, so that is pressed again until the text or condition `until` shows."""
        self.press("-l", text)
        self.expect(text)
        time.sleep(0.7)
        self.press("Enter")
        pressed = time.monotonic()

        def is_taken():
            nonlocal pressed
            if until() if callable(until) else until in self.screen():
                return True
            if time.monotonic() > pressed + 8:
                self.press("Enter")
                pressed = time.monotonic()

        if until:
            self.await_(is_taken, until)
