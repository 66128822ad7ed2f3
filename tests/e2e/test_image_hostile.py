"""Archives that try to leave the store or to fill the disk."""

import gzip
import json
import tarfile

import pytest
from harness import require
from image_support import (
    Layout,
    configuration,
    file,
    folder,
    hard_link,
    imported,
    layout_of,
    link,
    refusal,
    snapshot,
    store,
    symlink,
    tar,
)


@pytest.fixture
def victim(box):
    """A folder of the caller's that no import may read or change."""
    top = box.write(box.outside / "victim/file", "secret").parent
    before = snapshot(top)
    yield top
    assert snapshot(top) == before
    assert not [p for p in store(box).rglob("*") if not p.is_symlink() and p.is_file() and p.read_bytes() == b"secret"]


def climbing_to(path):
    return "../" * 20 + str(path).lstrip("/")


def test_names_with_dot_dot_are_refused_and_absolute_ones_stay_inside(box, victim):
    assert "'..'" in refusal(box, tar(file(climbing_to(victim / "file"), "x")))
    assert "'..'" in refusal(box, tar(folder("a/../..")))
    assert "top folder" in refusal(box, tar(symlink(".", victim), file("file", "x")))
    root = imported(box, tar(file(victim / "file", "x")))
    assert (root / victim.relative_to("/") / "file").read_text() == "x"


@pytest.mark.parametrize("spelled", [str, climbing_to], ids=["absolute", "relative"])
def test_nothing_is_written_or_removed_through_a_symlink(box, victim, spelled):
    links = [symlink("dir", spelled(victim)), symlink("last", spelled(victim / "file")), file("other")]
    for writes in [
        [file("dir/file", "x"), file("dir/new/deep", "x"), symlink("dir/link", "x"), file("last", "x")],
        [folder("dir", 0o700), folder("last", 0o700)],
        [file("dir/.wh.file")],
        [file("dir/.wh..wh..opq")],
        [file(".wh.dir"), file(".wh.last")],
        [hard_link("twin", "last"), file("twin", "x")],
    ]:
        imported(box, layout_of(tar(*links), tar(*writes)))
    root = imported(box, tar(*links, file("dir/file", "x")))
    assert (root / victim.relative_to("/") / "file").read_text() == "x"


def test_a_folder_swapped_for_a_symlink_is_not_written_through(box, victim):
    root = imported(box, tar(file("a/first"), symlink("a", victim), file("a/file", "x")))
    assert (root / victim.relative_to("/") / "file").read_text() == "x"


def test_hard_links_reach_no_file_of_the_hosts(box, victim):
    assert "no file of this image" in refusal(box, tar(hard_link("a", victim / "file")))
    assert "'..'" in refusal(box, tar(hard_link("a", climbing_to(victim / "file"))))
    across = layout_of(tar(symlink("dir", victim)), tar(hard_link("a", "dir/file")))
    assert "no file of this image" in refusal(box, across)


def test_a_whiteout_cannot_name_the_folder_above(box):
    for name in [".wh...", ".wh..", ".wh."]:
        assert "names no entry" in refusal(box, layout_of(tar(file("a")), tar(file(name))))


def test_a_layouts_symlinks_do_not_lead_to_the_hosts_files(box):
    layout = layout_of(tar(file("a")))
    honest = layout.write(box)
    top = [file(name, layout.files[name]) for name in ["oci-layout", "index.json"]]
    assert "lacks its file" in refusal(box, tar(*top, symlink("blobs", honest / "blobs")))
    imported(box, honest)


def test_an_entrys_name_stays_text_in_the_message(user_box):
    assert "\x1b" not in refusal(user_box, tar(file("../\x1b[2J")))


def test_the_size_limit_counts_all_layers_and_can_be_raised(user_box):
    layout = layout_of(tar(file("a", bytes(600_000))), tar(file(".wh.a"), file("b", bytes(600_000))))
    assert "larger than 1M; raise the limit with --max-size" in refusal(user_box, layout, "--max-size", "1M")
    assert (imported(user_box, layout, "--max-size", "2M") / "b").read_bytes() == bytes(600_000)


def test_a_huge_file_is_refused_by_its_header(user_box):
    header = tarfile.TarInfo("huge")
    header.size = 17 << 30
    assert "larger than 16G" in refusal(user_box, header.tobuf())


def test_holes_count_towards_the_size_and_stay_holes(user_box):
    box = user_box
    box.host("mkdir holes; truncate -s 64M holes/file; echo end >>holes/file; tar -SC holes -cf holes.tar .")
    for source in ["holes", "holes.tar"]:
        assert "--max-size" in refusal(box, source, "--max-size", "32M")
        copy = imported(box, source) / "file"
        assert copy.stat().st_blocks < 1024 and copy.read_bytes() == bytes(64 << 20) + b"end\n"


def test_the_entry_limit_counts_implied_folders_and_can_be_raised(user_box):
    for archive in [tar(*(file(number) for number in range(101))), tar(file("a/" * 100 + "b"))]:
        assert "over 100 entries; raise the limit with --max-entries" in refusal(user_box, archive, "--max-entries", "100")
        imported(user_box, archive, "--max-entries", "101")


def test_padding_that_belongs_to_no_file_is_bounded(user_box):
    padded = gzip.compress(tar(file("a"))) + gzip.compress(bytes(1 << 20)) * 32
    assert "belongs to no file" in refusal(user_box, padded)
    imported(user_box, padded, "--max-size", "none")


def test_a_sparse_map_cannot_fill_the_memory(user_box):
    def sparse(extents):
        headers = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.name": "a", "GNU.sparse.realsize": "1"}
        extents = b"%d\n" % extents + b"0\n0\n" * extents
        return tar(file("a", extents + bytes(-len(extents) % 512), pax_headers=headers))

    assert "header of over 4M" in refusal(user_box, sparse(1_200_000))
    assert (imported(user_box, sparse(1000)) / "a").read_bytes() == bytes(1)


def test_long_symlinks_cannot_slow_each_entry(user_box):
    def through(steps):
        return tar(symlink("link", "./" * steps + "real"), file("link/a"))

    assert "over 256 folders and symlinks" in refusal(user_box, through(300))
    assert (imported(user_box, through(200)) / "real/a").exists()


def test_a_layer_counts_as_often_as_it_is_listed(user_box):
    layer = tar(file("a")) + bytes(1 << 20)  # 1M that no file accounts for
    layout = Layout()
    manifest = {"config": layout.blob(configuration([layer] * 20), "config"), "layers": [layout.blob(layer, "layer")] * 20}
    layout.listing(layout.blob(json.dumps(manifest).encode(), "manifest"))
    assert "larger than 2M" in refusal(user_box, layout, "--max-size", "2M")
    imported(user_box, layout, "--max-size", "none")


def test_a_projects_symlink_cannot_choose_the_source(user_box):
    box = user_box
    keys = box.write(box.home / ".ssh/key").parent
    link(box, box.project / "out/root", keys)
    link(box, box.project / "root.tar", box.write(box.home / "backup.tar", tar(file("key"))))
    link(box, box.project / "latest.tar", box.write("v1.tar", tar(file("a"))).name)
    for source in ["out/root", "root.tar"]:
        assert "name it directly" in refusal(box, source)
    assert (imported(box, keys) / "key").exists() and (imported(box, "latest.tar") / "a").exists()
    box.host('cat v1.tar | "$AGENTBOX" image import piped /dev/stdin')


def test_what_is_mounted_in_a_folder_is_not_copied(root_box):
    require("unshare")
    box = root_box
    for name in ["host/key", "root/file", "root/folder/hidden", "root/plain"]:
        box.write(name, "text")
    script = 'mount --bind host/key root/file; mount --bind host root/folder; "$0" image import sample root'
    done = box.call("unshare", "--mount", "--propagation=private", "sh", "-ec", script, box.binary)
    assert done.stderr.count("stays empty") == 2
    root = store(box) / "sample/root"
    assert {path.name: path.read_text() for path in root.rglob("*") if path.is_file()} == {"file": "", "plain": "text"}


def test_compression_within_compression_is_refused(user_box):
    assert "compressed more than once" in refusal(user_box, gzip.compress(gzip.compress(tar(file("a")))))
    bomb = gzip.compress(b"")
    for _ in range(2):  # 4 * 10**8 empty members, so it ends even if nothing stops it
        bomb = gzip.compress(bomb * 20_000)
    assert "decompresses to nothing" in refusal(user_box, bomb)
    imported(user_box, gzip.compress(b"") + gzip.compress(tar(file("a"))))
