import enum
import os
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb import Limits, ModelFileError, NaiveBayes, load
from streamnb.models.loading import loads
from streamnb.persistence import model_file
from tests.support.models import flattened, stream, trained


@pytest.fixture(scope="module")
def saved():
    return trained("naive", stream("naive", 30)).to_bytes()


def test_labels_names_and_categories_keep_their_types(tmp_path):
    things = [2, "3", 2.5, True, b"\xff", 2**63 + 1, "é"]
    model = NaiveBayes(features=dict.fromkeys(things, "categorical"))
    for thing in things:
        model.learn_one({thing: thing}, thing)
    model.learn_one({("a", 1): "x"}, ("b", (2, 3)))
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert repr(flattened(loaded.feature_counts)) == repr(flattened(model.feature_counts))
    assert [list(map(type, path)) for path in flattened(loaded.feature_counts)][:-1] == [
        [type(t)] * 3 for t in things
    ]
    assert loaded.features == model.features


def test_a_label_that_would_change_type_is_refused(tmp_path):
    colour = enum.Enum("Colour", "RED")
    with pytest.raises(ModelFileError, match="RED"):
        trained("naive", [({}, colour.RED)]).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@given(data=st.data())
def test_a_file_cut_short_says_so(saved, data):
    with pytest.raises(ModelFileError, match="cut short"):
        loads(saved[: data.draw(st.integers(0, len(saved) - 1))])


def test_every_altered_byte_is_noticed(saved):
    for at in range(len(saved)):
        expected = "not a streamnb" if at < 8 else "altered|newer" if at < 12 else "altered"
        with pytest.raises(ModelFileError, match=expected):
            loads(saved[:at] + bytes([saved[at] ^ 1]) + saved[at + 1 :])
    with pytest.raises(ModelFileError, match="altered"):
        loads(saved + b"\0")


def test_a_newer_format_says_so(saved, tmp_path):
    (tmp_path / "new.snb").write_bytes(
        saved[:8] + (model_file.VERSION + 1).to_bytes(4, "little") + saved[12:]
    )
    with pytest.raises(ModelFileError, match=r"new\.snb: format version 3 is newer"):
        load(tmp_path / "new.snb")


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (tmp_path / "ran",)

    with pytest.raises(ModelFileError, match="not a streamnb model"):
        loads(pickle.dumps(Trap()))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("array", ["values.feature", "values.size", "features"])
@pytest.mark.parametrize("damage", [lambda data: b"\x7f" * len(data), lambda data: data[:-4]])
def test_tables_that_disagree_are_refused_despite_a_valid_checksum(saved, array, damage):
    content = model_file.unseal(saved)[1]
    content["learnt"]["arrays"][array] = damage(content["learnt"]["arrays"][array])
    with pytest.raises(ModelFileError, match="corrupt"):
        loads(model_file.seal(**content))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model"
    path.write_bytes(b"old")

    def full_disk(descriptor):
        raise OSError("no space")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        NaiveBayes().save(path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("model", b"old")]


def test_a_save_syncs_the_file_before_the_rename_and_the_folder_after(tmp_path, monkeypatch):
    path, synced = tmp_path / "model", []
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_ino, path.exists()))
    )
    NaiveBayes().save(path)
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_a_save_keeps_a_private_file_private(tmp_path):
    (tmp_path / "model").touch(0o600)
    NaiveBayes().save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o600


def test_parameters_may_hold_numpy_values():
    features = dict.fromkeys([np.int64(0), np.str_("zip")], "categorical")
    model = NaiveBayes(features=features, limits=Limits(magnitude=np.float64(1000)))
    assert loads(model.to_bytes()).schema == model.schema
