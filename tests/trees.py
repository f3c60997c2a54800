"""Trees of files: what is in one, and seeded ways to change one."""

import os
import stat


def tree(root):
    """Every entry below root, with its mode and its content or target."""
    found = {}
    for path in root.rglob("*"):
        mode = path.lstat().st_mode
        content = os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
        found[str(path.relative_to(root))] = (oct(mode), content)
    return found


def only_added_to(before, after):
    """`after`, less the objects and the refs of hutch's own that an undo never takes out of a repository."""
    kept = (".git/objects/", ".git/refs/hutch")
    return {path: entry for path, entry in after.items() if path in before or not path.startswith(kept)}


def as_git_sees(files):
    """Without directories, and with only the modes that a patch can carry."""
    return {path: (int(mode, 8) & 0o170100, text) for path, (mode, text) in files.items() if text is not None}


def lines(count, **changed):
    """Numbered lines, where at_2="x" replaces the second."""
    return "".join(f"{changed.get(f'at_{number}', number)}\n" for number in range(1, count + 1))


def random_edit(rng):
    def path():
        return "/".join(rng.choices("abc", k=rng.randint(1, 3)))

    a, b = path(), path()
    return rng.choice(
        [
            f"mkdir -p {a}",
            f"mkdir -p {a}; echo {rng.random()} > {a}/{rng.choice('abc')}",
            f"mkdir -p {a}; printf '\\0{rng.random()}' > '{a}/odd \"é'",
            f"echo {rng.random()} >> {a}",
            f"printf {rng.random()} > {a}",
            f"[ -f {a} ] && : > {a}",
            f"rm -rf {a}",
            f"rm -rf {a}; mkdir {a}",
            f"[ -L {a} ] || chmod {rng.choice([700, 750, 755])} {a}",
            f"ln -sT nowhere/{b} {a}",
            f"[ -e {b} ] || mv -T {a} {b}",
            f"perl -e 'rename \"{a}\", \"{b}\"'",
            f"[ -d {a} ] || mv -T {a} {b}",
        ]
    )


def random_edits(rng, count):
    return "set +e; exec 2>/dev/null; " + "; ".join(random_edit(rng) for _ in range(count)) + "; touch marker; true"


def patch_copy(host, name):
    """Gives ~/copy the patch of a run or draft. An empty directory would be in git's way, and no patch has one."""
    host.sh("find ../copy -mindepth 1 -type d -empty -delete")
    host.call(["git", "apply", "--allow-empty"], input=host.hutch("diff", name).stdout, cwd=host.home / "copy")
