"""Ctrl-V with an image on a real clipboard."""

import base64
import os
import re
import socket
import struct
import subprocess
import zlib
from pathlib import Path

import pytest

from agents import everything_sent, move_in
from harness import wait_until
from lull import lull
from terminal import Terminal


def png(padding=0):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 8, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + os.urandom(8) for _ in range(8))))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"") + bytes(padding)


def start_display(host, kind):
    """Returns what puts bytes of a type on its clipboard."""
    if kind == "x11":
        # Otherwise it starts afresh whenever its last client leaves, and drops one that is just connecting.
        server = host.spawn(["Xvfb", "-noreset", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "64x64x8"])
        host.env["DISPLAY"] = ":" + server.stdout.readline().strip()
        host.cleanup.callback(server.terminate)
        copying, listing = "xclip -quiet -selection clipboard -t", "xclip -selection clipboard -o -t"
    else:
        (folder := host.root / "wayland").mkdir(0o700)
        host.env.update(XDG_RUNTIME_DIR=str(folder), WLR_BACKENDS="headless", WLR_RENDERER="pixman")
        host.spawn(["sway", "--config", host.write("~/sway", "xwayland disable\nswaybg_command -\n")])
        host.env["WAYLAND_DISPLAY"] = wait_until(lambda: next(folder.glob("wayland-?"), None)).name
        with socket.socket(socket.AF_UNIX) as client:
            wait_until(lambda: client.connect_ex(str(folder / host.env["WAYLAND_DISPLAY"])) == 0)
        copying, listing = "wl-copy --foreground --type", "wl-paste --no-newline --type"

    def copy(data, media="image/png"):
        with host.write("~/copied", data).open() as file:
            host.spawn([*copying.split(), media], stdin=file)
        read = [*listing.split(), media]
        wait_until(lambda: subprocess.run(read, env=host.env, capture_output=True).stdout == data)

    return copy


def shell_inside(host, way="programs"):
    host.profile("mine", f'process.paste = "{way}"')
    screen = Terminal(host, size=(200, 40))
    screen.enter(
        "hutch run --ask -p mine sh -c 'stty lnext undef; echo up$((1))!; while read l; do eval \"${l#*;}\"; done'"
    )
    screen.expect("up1!")
    return screen


def fetched(screen, *keys, program="xclip -selection clipboard -t image/png -o"):
    screen.host.path("got").unlink(missing_ok=True)
    for key in keys:
        screen.press(key)
    screen.enter(f"; {program} > new; mv new got")
    screen.await_(screen.host.path("got").exists, "a file")
    return screen.host.path("got").read_bytes()


@pytest.mark.parametrize("display", ["x11", "wayland"])
def test_the_clipboard_is_read_once_at_the_key_and_only_for_an_image(host, display):
    copy = start_display(host, display)
    copy(first := png())
    screen = shell_inside(host)
    assert fetched(screen) == b"" and fetched(screen, "C-v") == first
    copy(second := png())
    assert fetched(screen) == first and fetched(screen, "C-v", program="wl-paste --type image/png") == second
    copy(b"a password", "text/plain")
    assert fetched(screen, "C-v") == b"" and fetched(screen, program="xclip -o; cat /run/hutch/paste/*") == b""
    ways = "(env | grep DISPLAY; ls /tmp/.X11-unix; grep -i 'X11\\|wayland' /proc/net/unix; echo none)"
    assert fetched(screen, program=ways) == b"none\n"


def test_the_clipboards_program_runs_nothing_that_the_command_wrote(host):
    start_display(host, "wayland")(image := png())
    host.env["PATH"] = f"{host.project}/bin:{host.env['PATH']}"
    host.script("planted", f'touch {host.home}/ran; exec /bin/cat "$@"')
    screen = shell_inside(host)
    assert fetched(screen, program="mkdir bin; cp planted bin/cat; echo planted") == b"planted\n"
    assert fetched(screen, "C-v", program="/bin/cat /run/hutch/paste/*") == image and not host.path("~/ran").exists()


def test_a_key_in_pasted_text_reads_nothing(host):
    start_display(host, "x11")(image := png())
    screen = shell_inside(host)
    screen.press("-l", "\x1b[200~\x16\x1b[201~")
    assert fetched(screen) == b""
    screen.press("-l", "\x1b[118;5u")
    assert fetched(screen) == image


def test_an_image_past_the_limit_is_named_and_left_out(host):
    start_display(host, "x11")(png(20 << 20))
    screen = shell_inside(host)
    assert fetched(screen, "C-v") == b""
    screen.enter("; exit")
    screen.expect("an image of the clipboard was not pasted: it is over 20")


def test_a_link_in_the_images_place_leads_the_write_nowhere(host):
    start_display(host, "x11")(image := png())
    mine = host.write("~/mine", "mine")
    screen = shell_inside(host)
    fetched(screen, program=f"ln -s {mine} /run/hutch/paste/clipboard.png")
    assert fetched(screen, "C-v") == image and mine.read_text() == "mine"


@pytest.mark.parametrize(
    "agent, display",
    [("claude", "x11"), ("claude", "wayland"), ("codex", "x11"), ("gemini", "wayland"), ("gemini", "x11")],
)
def test_the_real_agents_take_the_image(repo, agent, display):
    trust, keys, ready, attached = {
        "claude": ("Yes, I trust", ["Down"], "? for shortcuts", "[Image #1]"),
        "codex": ("Trust and continue", [], "my-model default", "[Image #1]"),
        "gemini": ("Trust parent folder", [], "1 MCP server", ".png"),
    }[agent]
    model = move_in(repo, agent)
    start_display(repo, display)(image := png())
    screen = Terminal(repo, size=(200, 50))
    screen.enter(f"hutch {agent}")
    screen.choose(trust, *keys, "Enter")
    screen.choose(ready, "C-v")
    screen.expect(attached)
    lull(0.5)
    screen.say("what is this", lambda: "what is this" in everything_sent(model))
    if agent == "gemini":  # It names its copy to the model, which reads that with a tool.
        # Unlike rglob, this passes over its lock folders, which come and go.
        copies = [Path(folder, name) for folder, _, names in os.walk(repo.home) for name in names]
        (copy,) = [path for path in copies if path.match("clipboard-*.png")]
        screen.await_(lambda: copy.name in everything_sent(model), "its name")
        assert copy.read_bytes() == image
        return
    sent = screen.await_(lambda: re.findall(r"iVBORw0KGgo[\w+/=]+", everything_sent(model)), "an image")
    assert image[:24] in [base64.b64decode(text)[:24] for text in sent]
