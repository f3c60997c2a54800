"""Joins the output of several runs of a benchmark: each figure that varied becomes LOWEST..HIGHEST."""

import re
import sys

NUMBER = re.compile(r"(\d+(?:\.\d+)?)")


def joined(versions: tuple[str, ...]) -> str:
    if len(set(versions)) == 1:
        return versions[0]
    return f"{min(versions, key=float)}..{max(versions, key=float)}"


if __name__ == "__main__":
    cases: dict[tuple[str, str], list[list[str]]] = {}
    for line in sys.stdin:
        cases.setdefault((line.partition(":")[0] if ":" in line else "", NUMBER.sub("0", line)), []).append(
            NUMBER.split(line)
        )
    for runs in cases.values():
        print("".join(map(joined, zip(*runs))), end="")
