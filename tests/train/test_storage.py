"""Saving, loading and pickling; and that no file can make `load` do worse than raise."""

import io
import json
import os
import pickle
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastlik as fl
from tests.runtime.process import python
from tests.train.models import (
    Poisson,
    alone_and_mixed,
    assert_same_model,
    data,
    each_kind,
    fitted,
    unfitted,
)

FUZZ_CASES = int(os.environ.get("FASTLIK_LOAD_FUZZ_CASES", "400"))
DAMAGED = "is not a fastlik model file, or is truncated or damaged"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def saved_arrays(path, kind="heteroscedastic", size=2):
    fitted(kind, size)[0].save(path)
    with np.load(path, allow_pickle=False) as file:
        return dict(file)


@each_kind
@alone_and_mixed
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_loaded_or_unpickled_model_is_the_same(path, kind, size, dtype):
    model, x, y = fitted(kind, size, dtype=dtype, activation="tanh", seed=5)
    model.save(path)
    loaded = fl.load(path, likelihood=Poisson() if kind == "poisson" else None)
    for copy in (loaded, pickle.loads(pickle.dumps(model))):
        assert type(copy) is type(model)
        assert copy.history == model.history
        assert_same_model(copy, model, x, y)
        assert_same_model(copy.fit(x, y, epochs=10), model, x, y)


def test_column_names_and_object_labels_survive(path):
    x, y = data("categorical")
    frame, labels = pd.DataFrame(x, columns=list("abcde")), pd.Series(y, dtype=object)
    model = unfitted("categorical").fit(frame, labels, epochs=2)
    model.save(path)
    assert_same_model(fl.load(path), model, frame, labels)
    with pytest.raises(ValueError, match="columns differ"):
        fl.load(path).predict(frame.rename(columns={"a": "z"}))


@pytest.mark.parametrize("dtype", [complex, "i4,f4"])
def test_labels_that_could_not_be_loaded_are_not_saved(path, dtype):
    model = unfitted("categorical").fit([0, 1], np.arange(2).astype(dtype), epochs=1)
    with pytest.raises(TypeError, match="pickle the model instead"):
        model.save(path)
    assert (pickle.loads(pickle.dumps(model)).classes == model.classes).all()


@pytest.mark.parametrize(
    "labels", [[Decimal(1), Decimal("1.5")], [(1, 2), (3, 4)], [(1,), (1, 2)], [2**70, 1]], ids=str
)
def test_any_labels_pickle(labels):
    y = np.fromiter(labels, object)
    model = unfitted("categorical").fit([0, 1], y, epochs=1)
    assert pickle.loads(pickle.dumps(model)).classes.tolist() == sorted(labels)


@each_kind
@alone_and_mixed
def test_a_pickle_names_only_public_classes(kind, size):
    class Public(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("fastlik") or name in fl.__all__
            return super().find_class(module, name)

    for model in (fitted(kind, size)[0], unfitted(kind, size)):
        assert type(Public(io.BytesIO(pickle.dumps(model))).load()) is type(model)


def test_a_version_1_file_still_opens():
    ensemble = fl.load(Path(__file__).with_name("version_1.npz"))
    x = [[0.05, 1.0, 2.0, -3.0, 4.0]]
    assert repr(ensemble) == repr(unfitted("heteroscedastic vector", 2))
    assert_allclose(ensemble.predict(x), [[98.139162, 99.985794]], rtol=1e-6)
    assert_allclose(ensemble.predict_sigma(x), [[18.9287768, 0.4858485]], rtol=1e-5)


@each_kind
@alone_and_mixed
@pytest.mark.parametrize("form", ["npz", "pickle"])
def test_version_1_models_give_the_answers_that_they_gave(path, kind, size, form):
    """0.1.0 wrote each `fitted(kind, size, dtype="float64")`, and its answers for far records."""
    name, likelihood = f"{kind} {size}", Poisson() if kind == "poisson" else None
    with np.load(Path(__file__).with_name("version_1_models.npz")) as stored:
        saved, x, y, expected = (stored[f"{name} {part}"] for part in (form, "x", "y", "answers"))
    path.write_bytes(saved.tobytes())
    model = fl.load(path, likelihood) if form == "npz" else pickle.loads(saved.tobytes())
    model.save(path)
    for each in (model, fl.load(path, likelihood), pickle.loads(pickle.dumps(model))):
        found = np.c_[each.log_likelihood(x, y), each.input_gradient(x, y)]
        assert_allclose(found, expected, rtol=1e-10)  # instruction sets round differently
        assert (each.transform(x) == x).all()


def test_the_likelihood_argument_must_suit_the_file(path):
    fitted("poisson")[0].save(path)
    with pytest.raises(ValueError, match=r"custom Poisson likelihood.*likelihood=\.\.\."):
        fl.load(path)
    for other, name in ((type("Other", (Poisson,), {})(), "Other"), (fl.Gaussian(), "gaussian")):
        with pytest.raises(ValueError, match=rf"custom Poisson likelihood, not a .*{name} one"):
            fl.load(path, likelihood=other)
    fitted("gaussian")[0].save(path)
    with pytest.raises(ValueError, match="built-in gaussian likelihood, not a custom Poisson"):
        fl.load(path, likelihood=Poisson())


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    path = tmp_path / "no suffix"
    fitted("gaussian")[0].save(str(path))
    before = path.read_bytes()

    def fill_the_disk(file, **arrays):
        file.write(b"half a model")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match=r"No space left.*no suffix"):
        fitted("categorical")[0].save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == before


def test_an_interrupt_inside_the_archive_stays_an_interrupt(path, monkeypatch):
    def leave_an_entry_open(file, **arrays):
        with archive:
            raise KeyboardInterrupt

    monkeypatch.setattr(np, "savez", leave_an_entry_open)
    archive = zipfile.ZipFile(io.BytesIO(), "w")
    with archive, archive.open("weights.npy", "w"), pytest.raises(KeyboardInterrupt):
        fitted("gaussian")[0].save(path)
    assert not list(path.parent.iterdir())


def test_saving_writes_into_a_named_pipe(path, tmp_path):
    model, x, y = fitted("gaussian")
    os.mkfifo(path)
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(path.read_bytes)
        model.save(path)
        (tmp_path / "copy").write_bytes(received.result(60))
    assert path.is_fifo()
    assert_same_model(fl.load(tmp_path / "copy"), model, x, y)


def test_saving_refuses_a_read_only_file(path):
    path.write_text("precious")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match=r"read-only.*model\.npz"):
        fitted("gaussian")[0].save(path)
    assert path.read_text() == "precious"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("may_give_away", [True, False])
def test_saving_keeps_the_owner_and_permissions(path, monkeypatch, may_give_away):
    model, x, y = fitted("gaussian")
    path.write_bytes(bytes(10**6))
    os.chown(path, 1234, 5678)
    path.chmod(0o660)
    if not may_give_away:
        monkeypatch.setattr(os, "fchown", mock.Mock(side_effect=PermissionError))
    model.save(path)
    found = path.stat()
    assert (found.st_uid, found.st_gid, found.st_mode & 0o777) == (1234, 5678, 0o660)
    assert_same_model(fl.load(path), model, x, y)
    assert list(path.parent.iterdir()) == [path]


def test_what_a_kill_during_saving_leaves_is_as_private_as_the_model(path):
    fitted("gaussian")[0].save(path)
    path.chmod(0o600)
    before = path.read_bytes()
    program = f"""
        import os, fastlik as fl
        os.umask(0)
        os.fsync = lambda _: os.kill(os.getpid(), 9)
        fl.load({str(path)!r}).save({str(path)!r})
    """
    assert python("-c", program).returncode == -9
    assert [each.stat().st_mode & 0o777 for each in path.parent.iterdir()] == [0o600] * 2
    assert path.read_bytes() == before


def test_missing_foreign_and_newer_files(path):
    with pytest.raises(FileNotFoundError):
        fl.load(path)
    np.savez(path, weights=np.ones(3))
    with pytest.raises(ValueError, match=f"{DAMAGED}: it lacks 'fastlik_model'"):
        fl.load(path)
    path.write_bytes(pickle.dumps(fitted("gaussian")[0]))
    with pytest.raises(ValueError, match=DAMAGED):
        fl.load(path)
    np.savez(path, **saved_arrays(path) | {"format_version": 3})
    with pytest.raises(ValueError, match=r"format version 3.*upgrade"):
        fl.load(path)
    np.savez(path, **saved_arrays(path) | {"centre": np.array([{}], object)})
    with pytest.raises(ValueError, match="pickled objects, which are never loaded"):
        fl.load(path)


def assert_refused_cheaply(path, cause):
    tracemalloc.start()
    with pytest.raises(ValueError, match=f"{DAMAGED}: .*{cause}"):
        fl.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("<f8", (10**9,)), ("<f8", (2**62, 4)), ("<f8", (0, 10**15)), ("<U0", (10**12,))],
)
def test_a_header_that_claims_an_enormous_shape(path, dtype, shape):
    arrays = saved_arrays(path)
    del arrays["centre"]
    np.savez(path, **arrays)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": dtype, "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("centre.npy", header.getvalue())
    assert_refused_cheaply(path, "claims the shape")


@pytest.mark.parametrize(
    ("claim", "cause"),
    [
        ({"hidden": [10**9, 10**9]}, "belongs"),
        ({"shape": [10**6, 10**6]}, "belongs"),
        ({"members": 10**12}, "claims"),
        ({"members": 10**12, "ensemble": {"size": 10**12, "bootstrap": False}}, "lacks"),
    ],
    ids=str,
)
def test_a_description_that_claims_an_enormous_model(path, claim, cause):
    arrays = saved_arrays(path)
    description = json.loads(arrays["fastlik_model"].item()) | claim
    np.savez(path, **arrays | {"fastlik_model": json.dumps(description)})
    assert_refused_cheaply(path, cause)


def test_a_file_that_unpacks_to_an_enormous_size(path):
    np.savez_compressed(path, **saved_arrays(path) | {"centre": np.zeros(3_000_000)})
    assert_refused_cheaply(path, "claims to hold")


def test_damaged_bytes_are_refused_or_harmless(path):
    model, x, y = fitted("categorical", 2)
    model.save(path)
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for case in range(FUZZ_CASES):
        damaged, at = bytearray(whole), rng.integers(len(whole))
        if case % 4 == 0:
            del damaged[at:]
        elif case % 4 == 1:
            damaged[at] ^= 1 << rng.integers(8)
        elif case % 4 == 2:
            damaged[at : at + 4] = b"\xff" * 4
        else:
            damaged[at : at + rng.integers(9)] = rng.bytes(rng.integers(9))
        path.unlink()  # some file systems wait for the disk when a file is rewritten
        path.write_bytes(damaged)
        try:
            loaded = fl.load(path)
        except ValueError as error:
            assert DAMAGED in str(error)
            refused += 1
        else:  # such as a changed time stamp
            assert_same_model(loaded, model, x, y)
    assert refused > FUZZ_CASES / 2


@pytest.mark.parametrize("kind", ["categorical", "heteroscedastic vector"])
def test_altered_entries_are_refused_or_give_a_working_model(path, kind):
    arrays, rng = saved_arrays(path, kind), np.random.default_rng(0)
    description = json.loads(arrays["fastlik_model"].item())
    values = [None, -1, 0, 3, 2.5, "x", [], [0], [5, 1], [[1]], {}, True]
    changes = [
        lambda a: a[..., None],
        lambda a: a.ravel()[:0],
        lambda a: a.ravel()[::-1],
        lambda a: a.T,
        lambda a: a.astype("S3"),
        lambda a: a.astype(a.dtype.newbyteorder()),
        lambda a: np.full(a.shape, np.nan),
        lambda a: np.full(a.shape, 1j),
    ]
    refused = 0
    for case in range(FUZZ_CASES // 2):
        if case % 3:
            name = rng.choice(list(arrays))
            altered = {name: rng.choice(changes)(arrays[name])}
        else:
            claim = {rng.choice(list(description)): values[rng.integers(len(values))]}
            altered = {"fastlik_model": json.dumps(description | claim)}
        path.unlink()
        np.savez(path, **arrays | altered)
        try:
            model = fl.load(path)
        except ValueError as error:
            assert str(path) in str(error)
            refused += 1
        else:
            assert np.isfinite(model.spread(data(kind)[0])).all()
    assert refused > FUZZ_CASES / 5
