"""A file or a pickle that is damaged, foreign or newer is refused before a kernel reads it."""

import errno
import json
import os
import pickle
import shutil
import zipfile
import zlib
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from stored import indexes
from support import oracles

from fastrp import NeighborIndex
from fastrp._core.runtime.team import Team
from fastrp.neighbors._index import index_file, pickling
from fastrp.neighbors._storage import crc, npz

FOLDERS = sorted((Path(__file__).parents[1] / "stored").glob("indexes*/"))
FOLDER = FOLDERS[-1]
NAMES = [*indexes.CASES, *indexes.FORMS]
DAMAGED = "index.npz' is truncated or damaged"
both_ways = pytest.mark.parametrize("mmap", [True, False])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "index.npz"


def document_of(name, folder=FOLDER):
    with open(folder / f"{name}.npz", "rb") as file:
        document, _ = npz.ArchiveReader(file).document(Team(1), mapped=False)
    del document["arrays"]
    return document


def write(path, document):
    with path.open("wb") as file:
        npz.write_archive(file, document)


def forge(path, name, field, change):
    """Write a file whose checksums hold, though one field is changed."""
    document = document_of(name, FOLDERS[0] if name == "changed_dense" else FOLDER)  # with masks
    *parents, key = (int(part) if part.isdigit() else part for part in field.split("/"))
    fields = reduce(getitem, parents, document)
    fields[key] = change(fields[key])
    write(path, document)


def with_flip(data, at, bit=0):
    return data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]


@both_ways
def test_a_truncated_file(mmap, path):
    whole = (FOLDER / "float_tree.npz").read_bytes()
    for size in *range(0, len(whole), 397), len(whole) - 1:
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=DAMAGED):
            NeighborIndex.load(path, mmap=mmap)


@pytest.mark.parametrize(
    ("folder", "name"),
    [(folder, name) for folder in FOLDERS for name in indexes.names_in(folder, NAMES)],
    ids=lambda value: Path(value).name,
)
def test_a_flipped_bit_in_any_array(folder, name, path):
    whole, rng = (folder / f"{name}.npz").read_bytes(), np.random.default_rng(0)
    manifest = json.loads(np.load(folder / f"{name}.npz")["index.json"])
    for member, entry in manifest["arrays"].items():
        size = np.prod(entry["shape"]) * np.dtype(entry["dtype"]).itemsize
        path.write_bytes(with_flip(whole, entry["offset"] + rng.integers(size), rng.integers(8)))
        for mmap in True, False:
            with pytest.raises(ValueError, match=f"{member} does not match its checksum"):
                NeighborIndex.load(path, mmap=mmap)


def test_a_flipped_bit_in_the_manifest_or_the_directory_is_refused_or_harmless(path):
    whole, (X, metric, _) = (FOLDER / "plain.npz").read_bytes(), indexes.CASES["plain"]
    expected, outcomes = oracles.nearest(X, None, 2, metric), set()
    for at in range(whole.index(b"index.json") - 30, len(whole), 3):
        path.write_bytes(with_flip(whole, at, at % 8))
        try:
            assert_array_equal(NeighborIndex.load(path).query(None, 2), expected)
            outcomes.add("harmless")
        except ValueError as error:
            assert DAMAGED in str(error)
            outcomes.add("refused")
    assert outcomes == {"harmless", "refused"}


def test_other_files(path):
    def compress(file):
        with zipfile.ZipFile(FOLDER / "plain.npz") as old, zipfile.ZipFile(file, "w", 8) as new:
            for name in old.namelist():
                new.writestr(name, old.read(name))

    for store in [
        lambda file: pickle.dump(NeighborIndex([[1]]), file),
        lambda file: np.save(file, np.eye(3)),
        lambda file: np.savez(file, X=np.eye(3)),
        compress,
    ]:
        with path.open("wb") as file:
            store(file)
        with pytest.raises(ValueError, match="or is not a saved NeighborIndex"):
            NeighborIndex.load(path)


def test_a_newer_file(path):
    write(path, {"format": document_of("plain")["format"] + 1})
    with pytest.raises(ValueError, match="upgrade fastrp"):
        NeighborIndex.load(path)


@pytest.mark.parametrize("name", ["int16", "postings", "changed_dense"])
def test_a_screen_of_another_release_is_built_afresh(name, path):
    forge(path, name, "segments/0/screen", lambda _: {"layout": "code tree 99", "new": np.eye(2)})
    expected = NeighborIndex.load(FOLDER / f"{name}.npz").query(None, 3)
    assert_array_equal(NeighborIndex.load(path).query(None, 3), expected)


def test_a_file_that_memory_cannot_hold_is_only_mapped(monkeypatch):
    monkeypatch.setattr(index_file, "spare_memory", lambda: 1000)
    monkeypatch.setattr(index_file, "_ALWAYS_FITS", 0)
    with pytest.raises(ValueError, match="more than memory holds; load it with mmap=True") as error:
        NeighborIndex.load(FOLDER / "int16.npz")
    assert "damaged" not in str(error.value)
    assert len(NeighborIndex.load(FOLDER / "int16.npz", mmap=True)) == 150


def setting(place, value):
    def change(array):
        array = array.copy()
        array[place] = value(array) if callable(value) else value
        return array

    return change


SCREEN = "segments/0/screen"
IMPOSSIBLE = [
    ("plain", "next_id", lambda n: n - 1),
    ("plain", "n_columns", lambda d: d + 1),
    ("plain", "segments/0/norms", setting(0, np.nan)),
    ("plain", "segments/0/points", lambda X: X.astype(np.int64)),
    ("plain", f"{SCREEN}/layout", lambda _: "postings 1"),
    ("changed_dense", "segments/0/ids", setting(1, lambda ids: ids[0])),
    ("changed_dense", "segments/1/ids", lambda ids: {end: at - 1 for end, at in ids.items()}),
    ("changed_dense", "segments/1/living", setting(..., False)),
    ("scan", f"{SCREEN}/next_copy", setting(5, 5)),
    ("scan", f"{SCREEN}/next_copy", setting(5, 60)),
    ("float_tree", f"{SCREEN}/next_copy", setting(150, 2)),
    ("float_tree", f"{SCREEN}/rows", setting(0, 200)),
    ("float_tree", f"{SCREEN}/rows", setting(0, -1)),
    ("float_tree", f"{SCREEN}/rows", setting(0, lambda rows: rows[1])),
    ("float_tree", f"{SCREEN}/axes", setting(0, 2)),
    ("int16", f"{SCREEN}/splits", setting((0, 0), 16)),
    ("int16", f"{SCREEN}/encoding/stops", lambda _: [8]),
    ("int16", f"{SCREEN}/encoding/stops", lambda _: [4, 2, 7]),
    ("int16", f"{SCREEN}/encoding/stops", lambda _: []),
    ("bytes_turned", f"{SCREEN}/encoding/gain", lambda _: None),
    ("bytes_with_gaps", f"{SCREEN}/encoding/gaps/bounds", setting(1, 99)),
    ("postings", "segments/0/points/indices", setting(0, 24)),
    ("postings", "segments/0/points/indptr", setting(1, 10**6)),
    ("postings", "segments/0/points/data", setting(0, np.inf)),
    ("postings", f"{SCREEN}/columns", setting(0, -1)),
    ("postings", f"{SCREEN}/starts", setting(-1, 10**6)),
    ("postings", f"{SCREEN}/places", setting(-1, 150)),
    ("postings", f"{SCREEN}/places", setting(1, lambda places: places[0])),
    ("postings", f"{SCREEN}/by_squares", setting(0, 150)),
    ("postings", f"{SCREEN}/level_lengths", setting(-1, 5)),
    ("postings", f"{SCREEN}/values", lambda values: values.astype(np.float16)),
]


@pytest.mark.parametrize(("name", "field", "change"), IMPOSSIBLE)
def test_impossible_values_are_refused_though_their_checksums_hold(name, field, change, path):
    forge(path, name, field, lambda value: value)
    NeighborIndex.load(path)
    forge(path, name, field, change)
    with pytest.raises(ValueError, match=DAMAGED):
        NeighborIndex.load(path)


@pytest.mark.parametrize("name", ["scan", "float_tree", "bytes_with_gaps", "postings"])
def test_every_array_must_have_its_length(name, path):
    for member in json.loads(np.load(FOLDER / f"{name}.npz")["index.json"])["arrays"]:
        forge(path, name, member, lambda array: array[:-1])
        with pytest.raises(ValueError, match=DAMAGED):
            NeighborIndex.load(path)


@pytest.mark.parametrize(
    "entry",
    [{"dtype": "|O"}, {"offset": 8}, {"offset": 2**20}, {"shape": [-1]}, {"shape": [2**70]}],
)
def test_an_array_must_be_numbers_within_the_file(entry, path):
    path.write_bytes((FOLDER / "plain.npz").read_bytes())
    with zipfile.ZipFile(path, "a") as file, pytest.warns(UserWarning, match="Duplicate"):
        manifest = json.loads(file.read("index.json"))
        manifest["arrays"]["segments/0/norms"] |= entry
        file.writestr("index.json", json.dumps(manifest))
    with pytest.raises(ValueError, match=r"segments/0/norms (is misplaced|has no valid type)"):
        NeighborIndex.load(path)


@pytest.mark.parametrize(
    "change",
    [{"ids": ids} for ids in (None, [0], [2, 0], [0, 3], [-1, 0], [0.0, 2.0])] + [{"next_id": 2}],
)
def test_a_pickle_with_impossible_ids(change):
    index = NeighborIndex(np.eye(3))
    index.remove([1])
    state = index.__getstate__() | change
    with pytest.raises(ValueError, match="stored NeighborIndex is damaged") as error:
        index.__setstate__(state | {"crc32": pickling._checksum(state)})
    assert "checksum" not in str(error.value)


@pytest.mark.parametrize("form", indexes.FORMS.values())
def test_a_flipped_bit_in_a_pickle_is_refused(form):
    index = indexes.changed(form)[0]
    whole = pickle.dumps(index)
    for array in arrays_in(index.__getstate__()):
        start = whole.index(array.tobytes())
        for at in range(start, start + array.nbytes, 61):
            with pytest.raises(ValueError, match="does not match its checksum"):
                pickle.loads(with_flip(whole, at, at % 8))
    state = index.__getstate__()
    changes = [{"format": state["format"] ^ 1 << bit} for bit in range(8)]
    for change in *changes, {"next_id": 91}, {"crc32": 0}, {"metric": "inner_product"}:
        with pytest.raises(ValueError, match=r"is damaged|upgrade fastrp"):
            index.__setstate__(state | change)


def arrays_in(state):
    points = state["points"]
    return [*(points if isinstance(points, tuple) else [points]), state["norms"], state["ids"]]


@pytest.mark.parametrize("size", [0, 1, 999, 1000, 1001, 7777])
def test_the_crc_of_blocks_is_that_of_the_whole(size, monkeypatch):
    monkeypatch.setattr(crc, "BLOCK", 1000)
    data = np.random.default_rng(0).bytes(size + 5)
    found = crc.crc32(lambda a, b: data[a:b], 5, size + 5, zlib.crc32(data[:5]), Team(2))
    assert found == zlib.crc32(data)


@both_ways
def test_a_short_read_goes_on_and_a_failed_one_is_no_damage(mmap, monkeypatch):
    def short(descriptor, buffers, at, preadv=os.preadv):
        return preadv(descriptor, [buffers[0][:100]], at)

    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    file, (X, metric, _) = FOLDER / "int16.npz", indexes.CASES["int16"]
    monkeypatch.setattr(os, "preadv", short)
    found = NeighborIndex.load(file, mmap=mmap).query(None, 2)
    assert_array_equal(found, oracles.nearest(X, None, 2, metric))
    for module, name in (os, "preadv"), (zipfile, "_EndRecData"):
        monkeypatch.setattr(module, name, fail)
        with pytest.raises(OSError, match="Input/output"):
            NeighborIndex.load(file, mmap=mmap)


ROWS = np.random.default_rng(0).random((3000, 40), np.float32)
USES = [
    lambda index, _: index.query(ROWS[0]),
    lambda index, _: index.query(ROWS[:50]),
    lambda index, _: index.query(None),
    lambda index, _: index.query_radius(ROWS[:2], 1),
    lambda index, _: index.add(ROWS[:2]),
    lambda index, _: index.remove(range(2000)),
    lambda index, _: pickle.dumps(index),
    lambda index, path: index.save(path.with_name("again")),
]


def copy_over(path, rows):
    NeighborIndex(rows).save(path.with_name("other"))
    shutil.copyfile(path.with_name("other"), path)


def zero_a_page_and_hide_it(path):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(100_000)
        file.write(bytes(4096))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


OVERWRITINGS = [
    lambda path: copy_over(path, ROWS[::-1]),
    lambda path: copy_over(path, ROWS[:9]),
    lambda path: copy_over(path.rename(path.with_name("moved")), ROWS[:9]),
    lambda path: path.write_bytes(b""),
    zero_a_page_and_hide_it,
]


@pytest.mark.parametrize("overwrite", OVERWRITINGS)
def test_an_overwritten_file_is_harmless_by_default_and_refused_if_mapped(overwrite, path):
    NeighborIndex(ROWS).save(path)
    read, mapped = NeighborIndex.load(path), NeighborIndex.load(path, mmap=True)
    assert mapped.query(ROWS[7]).indices == 7  # which leaves a workspace ready
    overwrite(path)
    assert_array_equal(read.query(ROWS[:9], 3), oracles.nearest(ROWS, ROWS[:9], 3))
    for use in USES:
        with pytest.raises(ValueError, match="has been overwritten"):
            use(mapped, path)
    assert not path.with_name("again").exists()


def test_compiled_code_refuses_an_overwritten_file(path):
    import numba

    search = numba.njit(lambda index, x: index.query(x).indices[0])
    NeighborIndex(ROWS).save(path)
    index = NeighborIndex.load(path, mmap=True)
    assert search(index, ROWS[7]) == search(index, ROWS[7]) == 7
    copy_over(path, ROWS[:9])
    with pytest.raises(ValueError, match="has been overwritten"):
        search(index, ROWS[7])


def test_damage_that_nothing_announces_is_never_stored_again(path):
    NeighborIndex(ROWS).save(path)
    index = NeighborIndex.load(path, mmap=True)
    zero_a_page_and_hide_it(path.rename(path.with_name("moved")))
    for use in USES[-2:]:
        with pytest.raises(ValueError, match="has been overwritten"):
            use(index, path)


def test_a_mapped_file_may_be_touched_linked_and_moved(path):
    NeighborIndex(ROWS).save(path)
    index, link = NeighborIndex.load(path, mmap=True), path.with_name("link")
    for change in path.touch, lambda: path.chmod(0o400), lambda: os.link(path, link), path.unlink:
        change()
        assert index.query(ROWS[7]).indices == 7
        assert not index._contents.file.watch.may_have_changed()


def test_the_ids_of_an_emptied_file_are_not_read(path):
    index = NeighborIndex(ROWS)
    index.remove([1])  # so the file lists the other ids
    index.save(path)
    mapped = NeighborIndex.load(path, mmap=True)
    path.write_bytes(b"")
    for use in lambda: mapped.ids, lambda: mapped.remove(np.arange(len(ROWS)) == 0):
        with pytest.raises(ValueError, match="has been overwritten"):
            use()
