"""Draws docs/run.svg from a real run in a made-up home: scripts/isolated python3 bench/picture.py > docs/run.svg"""

import html
import os
import subprocess
import textwrap
from pathlib import Path

from common import PREFIX, workspace

COMMANDS = [
    "hutch run -- cat ~/.ssh/id_ed25519",
    "hutch run -- curl -sS https://files.example.org",
    "hutch run --undo --name tidy -- rm -r src",
    "hutch undo tidy",
    "ls src",
]
ROW = 19


def transcript() -> list[tuple[str, str]]:
    rows = []
    for command in COMMANDS:
        run = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        rows.append(("#8bd5a0", f"$ {command}"))
        for line in run.stdout.replace(str(Path.home()), "~").splitlines():
            rows += [("#e6e6e6", part) for part in textwrap.wrap(line, 108, subsequent_indent="  ")]
    return rows


if __name__ == "__main__":
    with workspace():
        os.environ["PATH"] += f":{PREFIX}/bin"
        subprocess.run("mkdir src ~/.ssh && touch src/cart.py src/shop.py ~/.ssh/id_ed25519", shell=True, check=True)
        lines = transcript()
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 880 {ROW * len(lines) + 20}" xml:space="preserve">')
    print('<rect width="100%" height="100%" rx="6" fill="#1e222a"/><g font-family="monospace" font-size="13">')
    for index, (colour, text) in enumerate(lines):
        print(f'<text x="14" y="{24 + ROW * index}" fill="{colour}">{html.escape(text)}</text>')
    print("</g></svg>")
