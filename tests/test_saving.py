"""The saved format."""

import io
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulate import KINDS, blend, broken, members, predict

import consensa


@pytest.fixture
def path(tmp_path):
    blend("probabilities").fit(*members("probabilities", 300)).save(tmp_path / "model.consensa")
    return tmp_path / "model.consensa"


def test_a_file_is_plain_data(path):
    with zipfile.ZipFile(path) as archive:
        for name in set(archive.namelist()) - {"header.json"}:
            assert np.load(archive.open(name), allow_pickle=False).dtype.kind in "biufU"


@pytest.mark.parametrize("method", ["auto", "confidence", "greedy"])
def test_size_stops_growing_with_the_rows(method, tmp_path):
    for count in (2_000, 30_000):
        blend("labels", method).fit(*members("probabilities", count)).save(tmp_path / str(count))
    # More rows may earn class tables, whose size does not depend on the rows.
    assert (tmp_path / "30000").stat().st_size < 1.15 * (tmp_path / "2000").stat().st_size < 500_000


def test_damage_is_refused_or_harmless(path):
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    new = members("probabilities", 20, seed=1)[0]
    expected, refused = consensa.load(path).predict_proba(new), 0
    for place in rng.integers(len(whole), size=60):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 255]) + whole[place + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                assert_allclose(consensa.load(path).predict_proba(new), expected)
            except consensa.InputError as error:
                refused += str(path) in str(error)
    assert refused > 100


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (('"version": 3', '"version": 99'), "Upgrade"),
        (('"type": "auto"', '"type": "eval"'), "damaged"),
    ],
)
def test_a_newer_or_foreign_file_is_refused(path, change, message):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    parts["header.json"] = parts["header.json"].decode().replace(*change)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    with pytest.raises(consensa.InputError, match=message):
        consensa.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    before, fitted = path.read_bytes(), consensa.load(path)

    def full_disk(*args, **options):
        raise OSError("no space left")

    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(OSError, match="no space"):
        fitted.save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def busy_stream(kind, method, crowd):
    """A live blend that has something in every part of its file."""
    noise = np.linspace(0.4, 1, 27 if crowd else 7)
    (past, y), (new, truth) = (members(kind, 300, seed, noise) for seed in (0, 1))
    if crowd:
        past, new = (
            {
                name: np.where((np.arange(300) - k) % 9 == 0, own.T, np.nan).T
                for k, (name, own) in enumerate(outputs.items())
            }
            for outputs in (past, new)
        )
    else:
        new = broken(new, "m0", (lambda x: 10 * x) if kind == "numbers" else "swapped", 50)
    live = blend(kind, method).fit(past, y).live()
    predict(live, new)
    return live.learn(new, truth).retire("m1"), new


STREAMS = [
    *((kind, method, False) for kind in KINDS for method in ("auto", "consensus", "greedy")),
    *((kind, "auto", True) for kind in KINDS),
    ("probabilities", "confidence", False),
]
# Axes whose length no other part of the file depends on.
FREE = ("typical_confidences", "loss_curve")


@pytest.mark.parametrize(("kind", "method", "crowd"), STREAMS)
def test_no_array_of_another_shape_gets_past_load(kind, method, crowd, tmp_path):
    live, new = busy_stream(kind, method, crowd)
    live.save(tmp_path / "good")
    assert_allclose(predict(consensa.load(tmp_path / "good"), new), predict(live, new), atol=1e-6)
    with zipfile.ZipFile(tmp_path / "good") as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for name in parts.keys() - {"header.json"}:
        array = np.load(io.BytesIO(parts[name]))
        for axis in range(array.ndim - any(word in name for word in FREE) if array.size else 0):
            with zipfile.ZipFile(tmp_path / "bad", "w") as archive:
                for other, content in parts.items():
                    with archive.open(other, "w") as entry:
                        np.save(entry, np.delete(array, 0, axis)) if other == name else entry.write(
                            content
                        )
            with pytest.raises(consensa.InputError, match="damaged"):
                consensa.load(tmp_path / "bad")
                pytest.fail(f"{name} was taken with axis {axis} cut short")
