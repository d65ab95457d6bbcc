"""An index that is saved or pickled answers as before, and a save never spoils the old file."""

import errno
import json
import os
import pickle
import stat
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from stored import indexes
from support import oracles
from support.index_model import Model

from fastrp import NeighborIndex
from fastrp.neighbors._screens import layouts
from fastrp.neighbors._search import chunked
from fastrp.neighbors._search.searcher import Searcher
from fastrp.neighbors._storage import crc, npz

FOLDERS = sorted((Path(__file__).parents[1] / "stored").glob("indexes*/"))
both_ways = pytest.mark.parametrize("mmap", [True, False])
both_forms = pytest.mark.parametrize("name", indexes.FORMS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "index.npz"


def assert_answers(index, model):
    Q = model.X[:12] == 0 if model.metric == "jaccard" else model.X[:12] + 0.75
    assert_array_equal(index.ids, model.ids)
    assert (index.shape, index.metric) == ((len(model.ids), Q.shape[1]), model.metric)
    found = index.query(Q, 3)
    model.assert_nearest(found, Q, 3)
    radius = np.median(found.distances)
    model.assert_radius(index.query_radius(Q, radius), Q, radius)


def assert_goes_on(index, model):
    """Ids are never reused, so the next one must have been kept too."""
    assert_answers(index, model)
    model.assert_nearest(index.query(None, 2), None, 2)
    assert_array_equal(index.add(model.X[:2]), len(model.X) + np.arange(2))
    model.add(model.X[:2])
    for ids in model.ids[:1], model.ids[1::2]:  # which are masked, and then dropped
        index.remove(ids)
        model.remove(ids)
        assert_answers(index, model)


def manifest_of(file):
    """Add the checksums, which stand for the arrays."""
    with zipfile.ZipFile(file) as zipped:
        sums = {info.filename: info.CRC for info in zipped.infolist()[:-1]}
        return json.loads(zipped.read("index.json")) | sums


def stored_types(index):
    return [segment.searcher.points.matrix.dtype for segment in index._contents.segments]


@both_ways
@pytest.mark.parametrize("name", indexes.CASES)
def test_every_screen_is_loaded_and_not_built(name, mmap, path, monkeypatch):
    index = indexes.built(name)
    index.save(path)
    first = manifest_of(path)
    with monkeypatch.context() as patch:
        patch.delattr(Searcher, "build")
        loaded = NeighborIndex.load(path, mmap=mmap)
        loaded.save(path)
        again = NeighborIndex.load(path, mmap=mmap)
    assert manifest_of(path) == first  # so loading drops no field
    for each in loaded, again:
        assert type(each._searcher.screen) is type(index._searcher.screen)
        assert_answers(each, Model(*indexes.CASES[name][:2]))


def test_an_index_grows_alike_however_often_it_is_reopened(path):
    X = np.random.default_rng(0).standard_normal((2400, 20), np.float32)
    kept, reopened, screens = NeighborIndex(X[:1500]), NeighborIndex(X[:1500]), set()
    for rows in np.split(X[1500:], 15):
        reopened.save(path)
        reopened = NeighborIndex.load(path)
        screens |= {type(each.searcher.screen).__name__ for each in reopened._contents.segments[1:]}
        assert_array_equal(reopened.add(rows), kept.add(rows))
    assert screens == {"ScanScreen", "CodeTreeScreen"}
    assert_answers(reopened, Model(X))
    reopened.save(path)
    kept.save(path.with_name("kept"))
    assert manifest_of(path) == manifest_of(path.with_name("kept"))


def test_the_newest_fixtures_have_every_layout():
    manifests = [manifest_of(file) for file in FOLDERS[-1].glob("*.npz")]
    screens = [segment["screen"] for each in manifests for segment in each["segments"]]
    assert {screen["layout"] for screen in screens} == {each.layout for each in layouts.SCREENS}
    encodings = [screen["encoding"] for screen in screens if "encoding" in screen]
    assert len({(each["axes"] is None, each["steps"] is None) for each in encodings}) == 4
    assert any(each["gaps"] for each in encodings)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_files_that_a_release_saved_are_searched_on_every_instruction_set(isa, folder):
    for name in indexes.names_in(folder, indexes.CASES):
        assert_answers(NeighborIndex.load(folder / f"{name}.npz"), Model(*indexes.CASES[name][:2]))


@pytest.mark.parametrize("folder", FOLDERS[2:], ids=lambda folder: folder.name)
def test_a_tuning_that_a_release_stored_keeps_its_recall(isa, folder):
    X = indexes.table(300, 16)
    Q, unpickled = X[::-1] * 0.5 + X * 0.4, pickle.loads((folder / "tuned.pickle").read_bytes())
    for index in NeighborIndex.load(folder / "tuned.npz"), unpickled:
        assert_answers(index, Model(X))
        assert 0.8 <= Model(X).recall(index.query(Q, 3, recall=0.8), Q, 3) < 1


@both_forms
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_changed_indexes_that_a_release_stored_can_be_changed_further(folder, name):
    unpickled = pickle.loads((folder / f"{name}.pickle").read_bytes())
    for index in NeighborIndex.load(folder / f"{name}.npz"), unpickled:
        assert_goes_on(index, indexes.changed(indexes.FORMS[name])[1])


@pytest.mark.parametrize("metric", oracles.METRICS)
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "f2", "f4", "f8"])
def test_rows_keep_their_type(dtype, metric, path):
    X = abs(indexes.table(100, 12)).astype(dtype)
    NeighborIndex(X, metric=metric).save(path)
    loaded = NeighborIndex.load(path)
    for index in loaded, pickle.loads(pickle.dumps(loaded)):
        assert stored_types(index) == [dtype]
        assert_answers(index, Model(X, metric))
    assert len(pickle.dumps(loaded)) < X.nbytes + 8 * len(X) + 600


@both_ways
@pytest.mark.parametrize("metric", oracles.METRICS)
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_sparse_rows_are_searched_where_they_lie(index_type, metric, mmap, path):
    X = indexes.thinned(indexes.table(100, 24)).astype("f8")
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    NeighborIndex(X, metric=metric).save(path)
    loaded = NeighborIndex.load(path, mmap=mmap)
    rows = loaded._searcher.points.matrix
    assert not (rows.data.flags.writeable or rows.indices.flags.writeable)  # so not copies
    assert_goes_on(loaded, Model(X, metric))


def test_sparse_rows_without_any_entry(path):
    X = sparse.csr_array((5, 4))
    NeighborIndex(X).save(path)
    for mmap in True, False:
        assert_answers(NeighborIndex.load(path, mmap=mmap), Model(X))


@both_ways
@both_forms
def test_a_loaded_index_is_changed_and_stored_again_without_touching_its_file(name, mmap, path):
    index, model = indexes.changed(indexes.FORMS[name])
    index.save(path)
    saved, loaded = path.read_bytes(), NeighborIndex.load(path, mmap=mmap)
    assert stored_types(loaded) == stored_types(index)
    assert_goes_on(loaded, model)
    assert path.read_bytes() == saved
    loaded.save(path)
    assert_answers(NeighborIndex.load(path, mmap=mmap), model)
    assert_goes_on(pickle.loads(pickle.dumps(loaded)), model)


@pytest.mark.parametrize("metric", oracles.METRICS)
def test_an_emptied_index_remembers_its_width_and_its_next_id(metric, path):
    index = NeighborIndex(np.eye(3), metric=metric)
    index.remove(index.ids)
    index.save(path)
    for empty in NeighborIndex.load(path), pickle.loads(pickle.dumps(index)):
        assert (empty.shape, empty.metric) == ((0, 3), metric)
        assert empty.add([[1, 2, 3]]).tolist() == [3]
        assert empty.query([[1, 2, 3]]).indices.tolist() == [[3]]


def test_a_mapped_index_holds_no_copy_and_outlives_its_file(path):
    X = np.random.default_rng(0).random((9000, 200), np.float32)
    NeighborIndex(X).save(path)
    loaded, peak = oracles.peak_bytes(lambda: NeighborIndex.load(path, mmap=True, workers=1))
    assert peak < X.nbytes / 4
    loaded.save(path)
    assert_array_equal(NeighborIndex.load(path).query(X[:3], 2), oracles.nearest(X, X[:3], 2))
    NeighborIndex(X[:1]).save(path)
    path.unlink()
    assert_array_equal(loaded.query(X[:3], 2), oracles.nearest(X, X[:3], 2))


@pytest.mark.huge
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts all allocations as data")
def test_an_index_larger_than_memory_is_searched_changed_and_saved(path):
    X = np.random.default_rng(0).random((1_200_000, 200), np.float32)
    NeighborIndex(X).save(path)
    np.save(path.with_name("Q"), X[[5, -1]])
    printed = oracles.run_python(
        """
        import resource, types
        import numpy as np, psutil
        from fastrp import NeighborIndex

        def spare():
            used = psutil.Process().memory_info().data
            return types.SimpleNamespace(available=(500 << 20) - used)

        resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20))
        psutil.virtual_memory = spare  # as a machine with so little memory would report
        index, Q = NeighborIndex.load("index.npz", mmap=True, workers=2), np.load("Q.npy")
        index.add(Q)
        index.remove([5])
        index.save("index.npz", workers=2)
        index = NeighborIndex.load("index.npz", mmap=True, workers=2)
        index.add(Q)
        print(*index.query(Q, workers=2).indices.flat)
        """,
        cwd=path.parent,
    )
    path.unlink()
    assert printed.split() == [str(len(X)), str(len(X) - 1)]


@both_ways
def test_the_file_is_as_documented(mmap, path, monkeypatch):
    monkeypatch.setattr(crc, "BLOCK", 1000)
    X, metric, _ = indexes.CASES["bytes_turned"]
    indexes.built("bytes_turned").save(path, workers=2)
    assert zipfile.ZipFile(path).testzip() is None
    members, whole = np.load(path, allow_pickle=False), path.read_bytes()
    assert_array_equal(members["segments/0/points"], X, strict=True)
    for name, entry in json.loads(members["index.json"])["arrays"].items():
        array, data = members[name], members[name].tobytes()
        assert (array.dtype.str, list(array.shape)) == (entry["dtype"], entry["shape"])
        assert entry["offset"] % 64 == 0 and whole.startswith(data, entry["offset"])
    assert_answers(NeighborIndex.load(path, mmap=mmap, workers=2), Model(X, metric))


def test_a_save_that_runs_out_of_room_or_is_killed_leaves_the_old_file(path):
    NeighborIndex([[1], [2]]).save(path)
    old = path.read_bytes()
    printed = oracles.run_python(
        """
        import os, resource, signal
        import numpy as np
        from fastrp import NeighborIndex

        index = NeighborIndex(np.random.default_rng(0).random((2000, 20)), workers=1)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        try:
            index.save("index.npz", workers=1)
        except OSError as error:
            print(error.filename, *os.listdir())
        if os.fork() == 0:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the write now ends the process
            index.save("index.npz", workers=1)
        print(os.WIFSIGNALED(os.wait()[1]))
        """,
        cwd=path.parent,
    )
    assert printed.split() == ["index.npz", "index.npz", "True"]
    assert path.read_bytes() == old


def test_an_interrupted_save_leaves_nothing_behind(path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(npz, "_write_member", interrupt)
    with pytest.raises(KeyboardInterrupt):
        NeighborIndex([[1]]).save(path)
    assert list(path.parent.iterdir()) == []


def test_a_link_is_followed_and_permissions_are_kept(path):
    link = path.with_name("link")
    link.symlink_to(path.name)
    NeighborIndex([[1]]).save(str(link))
    path.chmod(0o440)
    NeighborIndex([[1], [2]]).save(os.fsencode(link))
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o440
    assert len(NeighborIndex.load(link)) == 2


def refuse(*_):
    raise PermissionError(errno.EPERM, "Operation not permitted")


def saved_over(path, mode, owner=-1, group=-1):
    path.touch()
    os.chown(path, owner, group)
    path.chmod(mode)
    NeighborIndex([[1]]).save(path)
    assert len(NeighborIndex.load(path)) == 1
    return stat.S_IMODE(path.stat().st_mode), path.stat().st_uid, path.stat().st_gid


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_owner_and_group_are_kept_or_else_access_is_narrowed(path, monkeypatch):
    assert saved_over(path, 0o640, 1234, 5678) == (0o640, 1234, 5678)
    monkeypatch.setattr(os, "fchown", refuse)
    for old, new in (0o640, 0o600), (0o664, 0o644), (0o604, 0o600):
        assert saved_over(path, old, 1234, 5678) == (new, 0, os.getegid())


def test_a_refused_chmod_leaves_the_new_file_private(path, monkeypatch):
    monkeypatch.setattr(os, "fchmod", refuse)
    assert saved_over(path, 0o640)[0] == 0o600


def access_list(reader):
    """In Linux's format: the owner may write, one other user may read, and nobody else may."""
    entries = [(0x01, 6, -1), (0x02, 4, reader), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows Python an access list")
def test_an_access_list_is_kept_and_none_is_inherited(path, monkeypatch):
    name = "system.posix_acl_access"
    path.touch()
    try:
        os.setxattr(path.parent, "system.posix_acl_default", access_list(99))
    except OSError:
        pytest.skip("this file system has no access lists")
    assert saved_over(path, 0o640)[0] == 0o640 and name not in os.listxattr(path)
    os.setxattr(path, name, access_list(1234))
    assert saved_over(path, 0o640)[0] == 0o640 and os.getxattr(path, name) == access_list(1234)
    monkeypatch.setattr(os, "setxattr", refuse)
    assert saved_over(path, 0o640)[0] == 0o600  # or else its group could read it


def test_the_file_reaches_the_disk_before_its_name_and_the_folder_after(path, monkeypatch):
    synced = []

    def note(descriptor):
        synced.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), path.exists()))

    monkeypatch.setattr(os, "fsync", note)
    NeighborIndex([[1]]).save(path)
    assert synced == [(False, False), (True, True)]


def test_macos_is_told_to_empty_the_drives_cache(path, monkeypatch):
    commands = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", lambda _, command: commands.append(command))
    NeighborIndex([[1]]).save(path)
    assert commands == [51, 51]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("d", "n_removed"), [(2, 100), (30, 1), (30, 700), (30, 1500)])
def test_a_file_does_not_depend_on_the_removed_rows(d, n_removed, form, metric, path):
    """So it holds nothing of them: no value, no code, and nothing that was fitted to them."""
    rng, files = np.random.default_rng(0), []
    X, removed = rng.standard_normal((4000, d)), rng.choice(3000, n_removed, replace=False)
    for _ in range(2):
        X[removed] = rng.standard_normal((n_removed, d))
        index = NeighborIndex(form(X[:3000]), metric=metric)
        index.add(X[3000:])  # these may borrow the code of the first rows
        index.remove(removed)
        index.save(path)
        files.append(path.read_bytes())
    assert files[0] == files[1]
    assert_array_equal(NeighborIndex.load(path).query(X[:9], 4), index.query(X[:9], 4))


@both_forms
def test_the_removed_rows_of_a_file_in_format_1_are_not_saved_again(name, path):
    index = NeighborIndex.load(FOLDERS[0] / f"{name}.npz")
    index.save(path)
    assert sum(len(each.ids) for each in index._contents.segments) > len(index)
    assert sum(len(each.ids) for each in NeighborIndex.load(path)._contents.segments) == len(index)


def test_a_mapped_index_is_indexed_again_in_pieces_that_memory_holds(path, monkeypatch):
    X = indexes.table(3000, 20).astype("f8")
    NeighborIndex(X).save(path)
    index, model = NeighborIndex.load(path, mmap=True), Model(X)
    for each in index, model:
        each.remove([7])
    monkeypatch.setattr(chunked, "spare_memory", lambda: 0)
    monkeypatch.setattr(chunked, "_SMALL_BYTES", 0)
    monkeypatch.setattr(chunked, "_LEAST_PIECE_BYTES", X.nbytes // 8)
    index.save(path)
    index = NeighborIndex.load(path, mmap=True)
    for each in index, model:
        each.add(X[:1])
    assert max(len(each.ids) for each in index._contents.segments) < len(X) / 8
    assert_answers(index, model)


@pytest.mark.skipif(sys.version_info < (3, 13), reason="before 3.13, a map keeps a descriptor")
def test_a_mapped_index_keeps_no_descriptor(path):
    NeighborIndex([[1]]).save(path)
    before = len(os.listdir("/dev/fd"))
    mapped = [NeighborIndex.load(path, mmap=True) for _ in range(20)]
    assert len(os.listdir("/dev/fd")) < before + len(mapped)


def test_bad_paths_are_named(path):
    os.mkfifo(path)
    for call in NeighborIndex([[1]]).save, NeighborIndex.load:
        with pytest.raises(FileNotFoundError, match="absent/index"):
            call(path.parent / "absent" / "index")
        for irregular in path, path.parent:
            with pytest.raises(ValueError, match="path must name a regular file"):
                call(irregular)
        with pytest.raises(TypeError, match=r"path must be a str or a pathlib\.Path, not 3"):
            call(3)


def test_progress_is_shown(path, capsys):
    NeighborIndex([[1]]).save(path, progress=True)
    NeighborIndex.load(path, progress=True)
    shown = capsys.readouterr().err
    assert "Saving: 100%" in shown and "Loading: 100%" in shown
