"""The store of images: shared layers, eviction and pins. Also the renaming of an image's folders."""

import json
import os
import random
import re
import shutil
import tarfile

import pytest

from e2b_client import E2b
from harness import HUTCH, take_ids_away, wait_until, with_mounts
from images import Registry, busybox_layer, digest, layer_of, write_oci_archive
from kernel import HAS_IDS
from test_images import ids  # noqa: F401

STORE = "~/.local/state/hutch/v1/images"
BASE = busybox_layer(({"name": "etc/passwd"}, b"root:x:0:0::/root:/bin/sh\n"))


@pytest.fixture
def registry(host):
    if not HAS_IDS:
        take_ids_away(host)
    yield Registry(host)
    host.close()
    host.hutch("gc", "--images")


def file(name, content=b"", **attributes):
    return {"name": name, **attributes}, content


def folder(name, mode=0o755, **attributes):
    return file(name, type=tarfile.DIRTYPE, mode=mode, **attributes)


def link(name, to, kind=tarfile.SYMTYPE):
    return file(name, type=kind, linkname=to)


def megabyte(word):
    return layer_of(file("word", word.encode()), file("filling", random.Random(word).randbytes(1 << 20)))


def listed(host):
    return json.loads(host.hutch("images", "--json").stdout)


def tags(host):
    return {name.rpartition(":")[2] for image in listed(host) for name in image["names"] if "@" not in name}


def layers(host):
    return list(host.path(STORE).glob("layers/*"))


def test_layers_stack_as_oci_says(host, registry, ids):  # noqa: F811
    note = {"SCHILY.xattr.user.note": "kept"}
    first = layer_of(
        *(file(name, b"old") for name in ("gone", "tree/deep/file", "opaque/old", "remade/old", "usr/lib/old")),
        folder("home/db", 0o750, uid=70, gid=71),
        file("linked", b"one", uid=70, pax_headers=note),
        file("etc/profile.d/old"),
        link("lib", "usr/lib"),
        file("etc/group", b"removed:x:5:\n"),
    )
    second = layer_of(
        *(file(name) for name in (".wh.gone", ".wh.tree", "opaque/.wh..wh..opq", "opaque/new", ".wh.remade")),
        file("remade/new"),
        file("home/db/row"),
        file("lib/new"),
        link("second-name", "linked", tarfile.LNKTYPE),
        file(".wh.etc"),
        file("etc/passwd", b"second:x:0:0::/:/bin/sh\n"),
    )
    image = ["--image", registry.push("1", BASE, first, second, compression="zstd")]
    script = """ls -d /gone /tree 2>/dev/null || true; cd /; echo opaque/* remade/* usr/lib/* home/db/*; readlink lib
        stat -c %a:%u:%g home/db; stat -c %h:%u linked; [ linked -ef second-name ]"""
    owners = ["750:70:71", "2:70"] if ids else ["750:0:0", "2:0"]
    seen = ["opaque/new", "remade/new", "usr/lib/new", "usr/lib/old", "home/db/row", "usr/lib", *owners]
    assert host.out(script, *image, "--root").split() == seen
    assert len(layers(host)) == 3
    # The planner copies the first two, and would add to the third.
    shown = host.out("cat /etc/passwd /etc/group; ls /etc", *image)
    assert "second:" in shown and "removed" not in shown and "profile.d" not in shown
    read = "import glob, os, sys; print(*(os.getxattr(f, 'user.note') for f in glob.glob(sys.argv[1])))"
    assert host.call(["python3", "-c", read, host.path(STORE) / "layers/*/files/linked"]).stdout == "b'kept' b'kept'\n"


def test_a_base_is_fetched_and_stored_once(host, registry):
    def as_docker(manifest):
        for kind, dockers in [
            (b"manifest.v1+json", b"distribution.manifest.v2+json"),
            (b"config.v1+json", b"container.image.v1+json"),
            (b"layer.v1.tar+gzip", b"image.rootfs.diff.tar.gzip"),
        ]:
            manifest = manifest.replace(b"oci.image." + kind, b"docker." + dockers)
        return manifest

    one = registry.push("one", BASE, megabyte("one"))
    host.hutch("images", "pull", one)
    two = registry.push("two", BASE, megabyte("two"), edit=as_docker)
    assert "unpacking 1 of 2 layers" in host.hutch("images", "pull", two).stderr
    assert registry.downloads_of(BASE) == 1 and len(layers(host)) == 3
    assert all(1 << 20 < image["size"] - image["shared"] < 1.1 * (1 << 20) < image["shared"] for image in listed(host))

    # A blob that the store has had, but on top of other layers.
    three = registry.push("three", BASE, megabyte("one"), megabyte("three"), megabyte("two"))
    assert host.out("cat /word", "--image", three) == "two"
    assert [registry.downloads_of(megabyte(word)) for word in ("one", "two", "three")] == [1, 2, 1]
    host.hutch("images", "remove", one)
    host.hutch("images", "remove", three)
    assert len(layers(host)) == 2 and host.out("cat /word", "--image", two) == "two"
    host.hutch("gc", "--images")
    assert layers(host) == []


def test_pulls_at_once_unpack_a_base_once(host, registry):
    names = [registry.push(word, BASE, megabyte(word)) for word in ("a", "b", "a")]
    runs = [host.spawn([HUTCH, "run", "--image", name, "cat", "/word"]) for name in names]
    results = [run.communicate() for run in runs]
    assert [shown for shown, _ in results] == ["a", "b", "a"], results
    said = "".join(said for _, said in results)
    assert (said.count("unpacking 2 of 2"), said.count("unpacking 1 of 2"), len(layers(host))) == (1, 1, 3)


def test_an_image_cannot_poison_the_layers_of_another(host, registry):
    liar = registry.push("liar", BASE, megabyte("planted"), claimed=[BASE, megabyte("honest")])
    assert "does not have the content" in host.run("true", "--image", liar, check=125).stderr
    assert listed(host) == []
    honest = ["--image", registry.push("honest", BASE, megabyte("honest"))]
    assert host.out("cat /word", *honest) == "honest"
    writer = layer_of(link("name", "word", tarfile.LNKTYPE), file("name/../filling"), file(".wh.etc"))
    over = ["--image", registry.push("over", BASE, megabyte("honest"), writer), "--root"]
    assert host.out("echo changed > /name; cat /name; wc -c < /filling", *over).split() == ["changed", "0"]
    assert host.out("wc -c < /filling; cat /word; grep -c root: /etc/passwd", *honest).split() == ["1048576", "honest1"]


def test_a_tag_beside_a_digest_is_a_remark(host, registry):
    name = registry.push("1", BASE, megabyte("old"))
    exact = f"{name}@{digest(registry.files['1'])}"
    registry.push("1", BASE, megabyte("new"))
    assert host.out("cat /word", "--image", exact) == "old"


def test_the_layers_of_a_deep_image_are_joined(host, registry):
    steps = [layer_of(file(f"steps/{i}"), file(f"steps/.wh.{i - 2}")) for i in range(40)]
    assert host.out("echo /steps/*", "--image", registry.push("1", BASE, *steps)) == "/steps/38 /steps/39"
    assert len(layers(host)) == 32


@pytest.mark.skipif(tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 8), reason="needs Linux 6.8")
def test_an_overlay_can_have_more_layers_than_fit_in_one_option(host):
    sources = [word for i in range(120) for word in ("--overlay-src", host.write(f"{i}/{i}").parent)]
    command = [f"{HUTCH}-bwrap", "--ro-bind", "/", "/", *sources, "--ro-overlay", host.project, "ls", host.project]
    assert len(host.call(command).stdout.split()) == 120


def test_a_store_that_cannot_hold_an_upper_layer_has_whole_images(host, registry):
    name = registry.push("1", BASE, megabyte("whole"))
    host.sh("mkdir -p ~/.local/state ../lower ../upper ../work")
    mounts = "mount -t overlay -o userxattr,lowerdir=../lower,upperdir=../upper,workdir=../work none ~/.local/state"
    (host.root / "none").touch()
    before, host.prefix = host.prefix, with_mounts(f"{mounts}; mount --bind {host.root}/none /etc/subuid")
    result = host.run("cat /word", "--image", name)
    host.prefix = before
    assert result.stdout == "whole" and "shares nothing" in result.stderr


def test_an_image_of_an_earlier_release_works_and_is_never_evicted(host, registry):
    old = "sha256:" + "ab" * 32
    host.write(f"{STORE}/{old}/environment", "PATH=/bin\0FROM=before\0")
    host.write(f"{STORE}/names/shop:old", f"{old}\n\n")
    host.sh(f"mkdir {STORE}/{old}/rootfs; tar -C {STORE}/{old}/rootfs -xf {host.write('~/base.tar', BASE)}")
    host.hutch("images", "pull", registry.push("new", BASE), "--images-size", "4K")
    assert host.out("echo $FROM", "--image", "shop:old") == "before" and all(image["size"] for image in listed(host))
    host.hutch("images", "remove", "shop:old")
    assert tags(host) == {"new"}


def test_the_least_recently_used_image_goes_and_comes_back_as_it_was(host, registry):
    names = {word: registry.push(word, BASE, megabyte(word)) for word in "abc"}
    for word in "ab":
        host.hutch("images", "pull", names[word])
    host.run("true", "--image", names["a"])
    cap = ["--images-size", f"{(listed(host)[0]['size'] >> 10) + 1500}K"]
    assert f"removed {names['b']};" in host.run("true", "--image", names["c"], *cap).stderr
    assert tags(host) == {"a", "c"} and len(layers(host)) == 3
    registry.push("b", BASE, megabyte("moved"))
    assert host.out("cat /word", "--image", names["b"], *cap) == "b" and tags(host) == {"b", "c"}
    host.hutch("images", "remove", names["b"])
    assert host.out("cat /word", "--image", names["b"]) == "moved"


def test_what_is_needed_or_cannot_be_fetched_again_is_not_evicted(repo, registry):
    names = {word: registry.push(word, BASE, megabyte(word)) for word in ("live", "changed", "drafted", "idle", "new")}
    for word in ("there", "gone"):
        write_oci_archive(repo.home / word, BASE, megabyte(word))
        repo.hutch("images", "pull", f"oci-archive:~/{word}")
    repo.path("~/gone").unlink()
    repo.run("touch /drafted made", "--image", names["drafted"], "--root", "--draft")
    repo.run("touch /changed", "--image", names["changed"], "--root")
    repo.hutch("images", "pull", names["idle"])
    live = repo.start("read go; cat /word", "--image", names["live"])
    said = repo.hutch("images", "pull", names["new"], "--images-size", "4K").stderr
    assert tags(repo) == {"live", "changed", "drafted", "new", f"{repo.home}/gone"} and "which is over" in said
    assert live.communicate("\n")[0] == "live"


def test_a_pull_that_moves_a_tag_names_the_installs_that_stay_behind(host, registry):
    name = registry.push("1", BASE, megabyte("old"))
    host.run("echo kept > /installed", "--image", name, "--root", "--draft", "--name", "d")
    assert "another image" not in host.hutch("images", "pull", name).stderr
    registry.push("1", BASE, megabyte("new"))
    earlier = re.search("for the draft d; .* --image (.*)", host.hutch("images", "pull", name).stderr)[1]
    assert host.out("cat /word /installed", "--image", earlier, "--root", "--draft", "--name", "d") == "oldkept"
    host.hutch("discard", "d")


def test_a_rebuilt_archive_names_the_installs_that_stay_behind(host, registry):
    archive = host.home / "box.tar"
    box = ["--image", f"oci-archive:{archive}", "--root"]
    write_oci_archive(archive, BASE, megabyte("old"))
    assert "another image" not in host.run("echo kept > /installed", *box).stderr
    write_oci_archive(archive, BASE, megabyte("new"))
    result = host.run("cat /word; test ! -e /installed", *box)
    assert result.stdout == "new" and f"lacks what was installed for {host.project};" in result.stderr


def test_a_sandbox_and_its_copies_stay_on_their_image(host, registry):
    name = registry.push("1", BASE, megabyte("old"), layer_of(link("bin/bash", "sh")))
    template = host.write("~/t.toml", f'[image]\nsource = "{name}"\n[process]\nroot = true')
    e2b = E2b(host, "--template", f"t={template}")
    live, paused, snapshot = e2b.sdk(
        """
    const boxes = [await Sandbox.create('t'), await Sandbox.create('t')]
    for (const box of boxes) await box.files.write('/answer', 'kept', {user: 'root'})
    await boxes[1].pause()
    return [...boxes.map(box => box.sandboxId), (await boxes[0].createSnapshot()).snapshotId]
    """
    )
    (old,) = [image["digest"] for image in listed(host)]
    registry.push("1", BASE, megabyte("new"))
    host.hutch("images", "pull", name, "--images-size", "4K")
    look = "const look = async box => await box.files.read('/word') + await box.files.read('/answer').catch(() => '')"
    seen = e2b.sdk(
        f"""{look}
    const live = await Sandbox.connect('{live}'), [fork] = await live.fork()
    const boxes = [fork, await Sandbox.connect('{paused}'), await Sandbox.create('{snapshot}')]
    boxes.push(await Sandbox.create('t'))
    const seen = await Promise.all(boxes.map(look))
    for (const box of [live, ...boxes]) await box.kill()
    return seen
    """
    )
    assert seen == ["oldkept"] * 3 + ["new"]
    assert "snapshots or templates rest on it" in host.hutch("images", "remove", old, check=125).stderr
    host.hutch("gc", "--images")
    assert old in [image["digest"] for image in listed(host)]

    # As on another runner of a fleet.
    restore = f"{look}; const box = await Sandbox.create('{snapshot}'), seen = await look(box); await box.kill()"
    shutil.rmtree(host.path(STORE) / old)
    assert e2b.sdk(f"{restore}; return seen") == "oldkept"
    shutil.rmtree(host.path(STORE) / old)
    files, _ = dict(registry.files), registry.files.clear()
    e2b.sdk(f"await assert.rejects(Sandbox.create('{snapshot}'), /{old}.*not stored here/)")
    registry.files.update(files)
    e2b.sdk(f"{restore}; await Sandbox.deleteSnapshot('{snapshot}')")
    wait_until(lambda: host.hutch("images", "remove", old, check=None).returncode == 0)


def test_root_renames_a_folder_of_the_image(host, registry, ids):  # noqa: F811
    lower = layer_of(folder("pkg", 0o2750, uid=70, gid=71), folder("pkg/sub", 0o555, uid=72), file("pkg/sub/a", b"a"))
    image = ["--image", registry.push("1", BASE, lower, layer_of(file("pkg/b", b"b"), link("pkg/c", "b"))), "--root"]
    # Unlike mv, this does not fall back on copying.
    rename = ["--ro", "/usr", "--ro", "/lib", "--ro", "/lib64", "--project-mode", "none"]
    host.run("/usr/bin/python3 -c \"import os; os.rename('/pkg', '/pkg2')\"", *image, *rename)
    script = "[ ! -e /pkg ]; cd /pkg2; cat sub/a b c; echo; stat -c %a:%u:%g . sub"
    owners = ["2750:70:71", "555:72:0"] if ids else ["2750:0:0", "555:0:0"]
    assert host.out(script, *image).split() == ["abb", *owners]


def test_git_moves_a_folder_of_the_image(host, registry, debian):
    script = "cd /usr/share; git init -q; git add base-files; git mv base-files moved; git ls-files; ls moved/motd"
    assert host.out(script, "--image", debian, "--root", "--project-mode", "none").split().count("moved/motd") == 2
