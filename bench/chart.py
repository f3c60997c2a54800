"""Draws the launch benchmark's output, read from standard input, as an SVG bar chart."""

import html

import re
import sys

LEFT, WIDTH, ROW = 290, 420, 26


def position(ratio: float) -> float:
    return LEFT + WIDTH * min(ratio, 3) / 3


def main(lines: str) -> None:
    rows = re.findall(r"^(.*?): [\d.]+ ms; (bubblewrap [\d.]+).* peer/ours ([\d.]+)$", lines, re.M)
    bottom = 44 + ROW * len(rows)
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {bottom + 30}" '
        'font-family="sans-serif" font-size="13">'
    )
    print('<rect width="100%" height="100%" fill="white"/>')
    print(f'<text x="12" y="24" font-weight="bold">Launch and teardown: speed beside {rows[0][1]}, which is 1x</text>')
    for tick in (0, 1, 2, 3):
        print(f'<path d="M{position(tick):.0f} 40V{bottom}" stroke="#ddd"/>')
        print(f'<text x="{position(tick):.0f}" y="{bottom + 18}" text-anchor="middle" fill="#555">{tick}x</text>')
    for index, (title, _, text) in enumerate(rows):
        ends = text.split("..")
        top, low, high = 46 + ROW * index, position(float(ends[0])), position(float(ends[-1]))
        print(f'<text x="{LEFT - 8}" y="{top + 13}" text-anchor="end">{html.escape(title)}</text>')
        for end, colour in ((high, "#a9cce3"), (low, "#2a6f97")):
            print(f'<rect x="{LEFT}" y="{top}" width="{end - LEFT:.0f}" height="17" fill="{colour}"/>')
        print(f'<text x="{high + 6:.0f}" y="{top + 13}">{" to ".join(ends)}</text>')
    print("</svg>")


if __name__ == "__main__":
    main(sys.stdin.read())
