"""In format version 1, a field's first value settled its kind. What was stored then keeps it."""

from pathlib import Path

import pytest

from streamnb import NaiveBayes, load
from streamnb.records import Labels, Learner, as_list, pack

FIXTURES = Path(__file__).parents[1] / "fixtures/v1"


@pytest.mark.parametrize("name", ["naive", "adaptive"])
def test_a_models_fields_keep_their_kinds_and_a_new_one_is_read_by_value(name, tmp_path):
    model = load(FIXTURES / f"{name}.snb")
    model.learn_one({"c0": "the parcel never came", "c1": "12", "new": "12"}, "a")
    model.save(tmp_path / "model.snb")
    model = load(tmp_path / "model.snb")
    assert "the parcel never came" in model.feature_counts["c0"]
    assert "12" in model.feature_counts["c1"]
    assert model.feature_moments["new"]["a"].mean == 12
    model.learn_one({"n0": "lots"}, "a")
    assert "n0" not in model.feature_counts


@pytest.mark.parametrize(("version", "kind"), [(1, "categorical"), (2, "text")])
def test_a_lesson_is_learnt_as_its_writer_read_it(version, kind):
    model, faults = NaiveBayes(), []
    rows = as_list([pack({"note": "the parcel never came"})])
    Learner(model).learn(rows, Labels.of(["a"]), None, lambda *fault: faults.append(fault), version)
    assert (model.describe_features()["note"].kind, faults) == (kind, [])
