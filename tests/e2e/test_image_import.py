"""What `image import` makes of each kind of source."""

import bz2
import gzip
import json
import lzma
import os
import stat
import tarfile

import pytest
from harness import require
from image_support import (
    ARCHITECTURE,
    Layout,
    configuration,
    digest,
    file,
    folder,
    hard_link,
    imported,
    layout_of,
    link,
    make_root,
    member,
    refusal,
    shell_members,
    symlink,
    tar,
    trees,
)


def files_in(root):
    return {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file() and not p.is_symlink()}


def docker_save(*images):
    """Each image is its tag and its layers. A repeated layer is a symlink, as Docker writes it."""
    members, manifest, seen = [], [], {}
    for tag, layers in images:
        config = configuration(layers, env=[f"TAG={tag}"])
        names = []
        for layer in layers:
            names.append(f"{len(members)}/layer.tar")
            members.append(symlink(names[-1], "../" + seen[layer]) if layer in seen else file(names[-1], layer))
            seen.setdefault(layer, names[-1])
        manifest.append({"Config": digest(config)[7:] + ".json", "RepoTags": [tag], "Layers": names})
        members.append(file(manifest[-1]["Config"], config))
    return tar(*members, file("manifest.json", json.dumps(manifest)))


def test_a_folder_is_copied_with_its_links_modes_and_times(box):
    source = make_root(box)
    os.utime(box.write(source / "data/a", "one", 0o640), (1000, 1000))
    os.link(source / "data/a", source / "b")
    os.utime(source / "data", (2000, 2000))
    link(box, source / "out", box.write(box.outside / "secret", "secret"))
    os.mkfifo(source / "pipe")
    root = imported(box, source)
    box.write(source / "data/a", "changed")
    assert box.out("cat /data/a /b /out; stat -c ' %a %h %Y' /b; stat -c %Y /data", "--image", "sample") == (
        "oneone 640 2 1000\n2000\n"
    )
    assert (root / "out").is_symlink() and not (root / "pipe").exists()


@pytest.mark.parametrize("packing", ["plain", "gzip", "xz", "bzip2", "zstd"])
def test_a_tarball_is_read_in_each_compression(user_box, packing):
    data = tar(file("./etc/motd", "hello"))
    if packing == "zstd":  # one frame with one stored block
        packed = b"\x28\xb5\x2f\xfd\x00\x58" + (len(data) << 3 | 1).to_bytes(3, "little") + data
    else:
        packed = {"plain": bytes, "gzip": gzip.compress, "xz": lzma.compress, "bzip2": bz2.compress}[packing](data)
    assert files_in(imported(user_box, packed)) == {"etc/motd": "hello"}


def test_names_keep_their_bytes(user_box):
    names = ["caf\u00e9", "cafe\u0301", "\u65e5\u672c/" + "x" * 200, os.fsdecode(b"latin\xe9"), "a b\nc"]
    root = imported(user_box, tar(*(file(name, "x") for name in names), symlink("link", names[1])))
    assert set(files_in(root)) == set(names) and os.readlink(root / "link") == names[1]


def test_layers_apply_in_order_with_whiteouts_and_opaque_folders(box):
    lower = tar(
        *(file(name, "old") for name in "kept gone tree/a/b opaque/a opaque/sub/a again to-folder to-file/a linked".split()),
        hard_link("twin", "linked"),
        folder("usr/lib"),
        symlink("lib", "/usr/lib"),
    )
    upper = tar(
        file(".wh.gone"),
        file(".wh.tree"),
        file(".wh.never-there"),
        file("opaque/sub/before", "new"),
        file("opaque/.wh..wh..opq"),
        file("opaque/after", "new"),
        file("again", "new"),
        file(".wh.again"),
        folder("to-folder"),
        file("to-folder/a", "new"),
        file("to-file", "new"),
        file("linked", "new"),
        hard_link("across", "kept"),
        file("lib/through", "new"),
    )
    new = "opaque/sub/before opaque/after again to-folder/a to-file linked usr/lib/through".split()
    expected = {**dict.fromkeys(["kept", "twin", "across"], "old"), **dict.fromkeys(new, "new")}
    layout = layout_of(lower, b"", upper)
    assert files_in(imported(box, layout)) == expected
    assert files_in(imported(box, layout.write(box))) == expected


def test_the_images_environment_lies_below_the_callers_flags(box):
    env = ["PATH=/opt/bin:/bin", "A=image", "B=image", "C=image", "LANG=image", "HOME=/root", "EQ=a=b", "odd"]
    imported(box, layout_of(tar(*shell_members()), env=env))
    script = 'echo "${PATH%:/agentbox/bin} $A $B $C $LANG $HOME $EQ"'
    seen = box.out(script, "--image", "sample", "-e", "B=set", "-e", "C", env={"A": "host", "C": "passed"})
    assert seen == "/opt/bin:/bin image set passed image /agentbox/home a=b\n"


def test_closed_folders_and_files_can_be_filled_read_and_removed(box):
    lower = tar(*shell_members(), folder("a", 0o555), folder("a/b", 0), file("a/b/c", "1", 0), file("a/gone"))
    imported(box, layout_of(lower, tar(file("a/b/d", "2"), file("a/.wh.gone"), folder("a", 0o555))))
    assert box.out("cat /a/b/c /a/b/d; ls /a", "--image", "sample") == "12b\n"
    assert box.agentbox("image", "rm", "sample").returncode == 0
    assert trees(box) == []


def test_devices_pipes_owners_and_setuid_bits_are_dropped(box):
    special = [member("null", tarfile.CHRTYPE, devmajor=1, devminor=3), member("fifo", tarfile.FIFOTYPE)]
    root = imported(box, tar(*special, hard_link("null2", "null"), file("su", mode=0o6755, uid=7), folder("d", 0o2755)))
    modes = {path.name: (stat.S_IMODE(path.stat().st_mode), path.stat().st_uid) for path in root.iterdir()}
    assert modes == {"su": (0o755, box.uid), "d": (0o755, box.uid)}


def test_an_index_gives_this_machines_platform_or_the_one_asked_for(user_box):
    box, layout = user_box, Layout()
    images = [
        {**layout.image([tar(file("for", name))], architecture=name), "platform": {"os": system, "architecture": name}}
        for system, name in [("unknown", "unknown"), ("linux", "mips"), ("linux", ARCHITECTURE)]
    ]
    for listed in [images, [layout.index(*images)]]:
        layout.listing(*listed)
        assert files_in(imported(box, layout)) == {"for": ARCHITECTURE}
        assert files_in(imported(box, layout, "--platform", "linux/mips")) == {"for": "mips"}
        assert "linux/mips" in refusal(box, layout, "--platform", "linux/sparc")
    assert "--platform" in refusal(box, layout_of(tar(file("a")), architecture="mips"))
    assert "drop --platform" in refusal(box, tar(file("a")), "--platform", "linux/mips")


def test_a_docker_save_archive_is_read_and_one_of_several_is_chosen(user_box):
    box, base, removal = user_box, tar(file("a", "1"), file("b", "1")), tar(file(".wh.a"))
    assert files_in(imported(box, gzip.compress(docker_save(("one:1", [base, removal, base, removal]))))) == {"b": "1"}
    both = docker_save(("one:1", [base]), ("two:2", [base, tar(file("b", "2"))]))
    assert "--ref from: one:1, two:2" in refusal(box, both)
    assert "no image 'three'" in refusal(box, both, "--ref", "three")
    assert files_in(imported(box, both, "--ref", "two:2")) == {"a": "1", "b": "2"}


def test_an_archive_of_newer_dockers_is_read(user_box):
    box, layer, layout = user_box, tar(file("a", "1")), Layout()
    image = layout.image([layer])
    signature = {**layout.image([b"signed"]), "annotations": {"io.containerd.manifest.subject": image["digest"]}}
    assert files_in(imported(box, layout.listing(signature, image))) == {"a": "1"}
    paths = ["blobs/sha256/" + digest(blob)[7:] for blob in (configuration([layer]), gzip.compress(layer, 1, mtime=0))]
    layout.files["manifest.json"] = json.dumps([{"Config": paths[0], "RepoTags": None, "Layers": paths[1:]}])
    layout.files["index.json"] = '{"schemaVersion": 2, "manifests": null}'
    assert files_in(imported(box, layout)) == {"a": "1"}


def test_archives_that_skopeo_writes_are_read(user_box):
    require("skopeo")
    box = user_box
    source = layout_of(tar(file("a", "1"), file("b")), tar(file(".wh.b"))).write(box)
    for transport, options in [("docker-archive", []), ("oci-archive", ["--dest-compress-format=zstd"])]:
        done = box.call("skopeo", "--insecure-policy", "copy", *options, f"oci:{source}", f"{transport}:{transport}:a:b")
        assert done.returncode == 0, done.stderr
        assert files_in(imported(box, transport)) == {"a": "1"}


def test_a_root_with_a_manifest_of_its_own_is_still_a_root(user_box):
    assert files_in(imported(user_box, tar(file("manifest.json", "{}")))) == {"manifest.json": "{}"}


def test_every_blob_is_checked_against_its_digest(user_box):
    box, layer = user_box, tar(file("a", "honest"))
    for name in layout_of(layer).files:
        if name.startswith("blobs/"):
            layout = layout_of(layer)
            layout.files[name] += b" "
            assert "has the digest" in refusal(box, layout)
            del layout.files[name]
            assert "lacks its file" in refusal(box, layout)
    assert "content of layer 1" in refusal(box, layout_of(layer, config=configuration([b"another"])))
    assert "content of layer 1" in refusal(box, docker_save(("a", [layer])).replace(b"honest", b"forged"))
    assert "has the digest" in refusal(box, docker_save(("a", [layer])).replace(b"TAG=a", b"TAG=b"))


def test_bad_sources_are_refused_with_the_reason(user_box):
    box, whole = user_box, tar(file("a", os.urandom(20000)))
    not_json = layout_of(whole)
    not_json.files["index.json"] = b"{"
    for source, reason in [
        ("missing.tar", "cannot read missing.tar"),
        (b"", "holds no files"),
        (b"plain text\n" * 100, "is not tar"),
        (whole[:10000], "damaged"),
        (tar(file("a"), file("b"))[:512], "ends early"),
        (gzip.compress(whole)[:10000], "damaged"),
        (not_json, "index.json is not JSON"),
        (Layout().listing(), "lists no image"),
        (layout_of(), "no container image"),
        (Layout().listing({"digest": "sha256:../../../etc/passwd"}), "not a SHA-256 digest"),
        (box.home, "holds the image store"),
        (tar(file("a"), file("a/b")), "is no folder"),
        (tar(symlink("a", "a"), file("a/b")), "is no folder"),
        (tar(file("a/" * 1100 + "b")), "over 2048 bytes"),
    ]:
        assert reason in refusal(box, source)
    box.write(box.outside / "closed/file", mode=0)
    assert "closed/file: Permission denied" in refusal(box, box.outside / "closed")
