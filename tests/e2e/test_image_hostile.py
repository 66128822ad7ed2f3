"""Archives that try to leave the store or to fill the disk."""

import gzip
import tarfile

import pytest
from image_support import (
    file,
    folder,
    hard_link,
    imported,
    layout_of,
    refusal,
    snapshot,
    store,
    symlink,
    tar,
    trees,
    try_import,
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


def test_compression_within_compression_is_refused(user_box):
    assert "compressed more than once" in refusal(user_box, gzip.compress(gzip.compress(tar(file("a")))))
    bomb = gzip.compress(b"")
    for _ in range(2):  # 4 * 10**8 empty members, so it ends even if nothing stops it
        bomb = gzip.compress(bomb * 20_000)
    done = try_import(user_box, bomb)
    assert done.returncode == 125 and "decompresses to nothing" in done.stderr
    imported(user_box, gzip.compress(b"") + gzip.compress(tar(file("a"))))
    assert len(trees(user_box)) == 1
