"""No call, interrupt or fork leaves a model that kernels can't trust."""

import dataclasses
import decimal
import fractions
import itertools
import os
import pickle
import signal
import sys
import threading
from pathlib import Path

import msgspec
import numpy as np
import pytest
from scipy import sparse

import streamnb
from streamnb import InputError, Limits, ModelFileError, MultinomialNB, NaiveBayes, SelfTraining
from streamnb.models.loading import loads
from streamnb.persistence import model_file
from streamnb.records import DecisionRule, Labels, Learner, Rows, as_list, pack
from tests.support.models import (
    MERGING_MODELS,
    MODELS,
    assert_same_answers,
    assert_same_counts,
    stream,
    trained,
)


@pytest.mark.parametrize("limit", ["classes", "features"])
def test_a_clone_whose_limits_cannot_hold_the_counts_is_refused(limit):
    model = trained("naive", [({f"f{index}": 1}, index) for index in range(900)])
    with pytest.raises(ValueError, match=f"900 {limit}, over the limit {limit}=2"):
        model.clone({"limits": Limits(**{limit: 2})}, include_attributes=True)


@pytest.mark.parametrize("name", MERGING_MODELS)
@pytest.mark.parametrize(("before", "after"), [(None, 100), (40, None), (40, 5)])
def test_a_clone_with_another_half_life_keeps_the_counts(name, before, after):
    model = trained(name, stream(name, 3000), half_life=before)
    clone = model.clone({"half_life": after}, include_attributes=True)
    assert_same_counts(clone, model)
    assert_same_answers(clone, model, stream(name, 10, seed=1))


def test_a_clone_around_another_kind_of_model_is_refused():
    model = SelfTraining(trained("naive", stream("naive", 9)))
    with pytest.raises(ValueError, match="mean nothing"):
        model.clone({"model": MODELS["normal"]()}, include_attributes=True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: c["learnt"].update(classes=["a", "b", "a"]), "classes is repeated"),
        (lambda c: c["learnt"].update(classes=[1, True, 2]), "classes is repeated"),
        (lambda c: c["learnt"].update(classes=["a", None, "c"]), "class is missing"),
        (lambda c: c["learnt"]["names"].pop(), "wrong size"),
        (lambda c: c["learnt"].update(n_learnt=-1), "n_learnt"),
        (lambda c: c["recipe"]["limits"].update(classes=2), "limit classes=2"),
        (lambda c: c["recipe"].update(model="adaptive"), "corrupt"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused_despite_its_checksum(change, cause):
    content = model_file.unseal(trained("naive", stream("naive", 30)).to_bytes())[1]
    change(content)
    with pytest.raises(ModelFileError, match=cause):
        loads(model_file.seal(**content))


def test_a_pickle_is_validated_like_a_file():
    model = trained("naive", [({"a": "x"}, "first"), ({"a": "y"}, "other")])
    with pytest.raises(ValueError, match="repeated"):
        pickle.loads(pickle.dumps(model).replace(b"other", b"first"))


BAD_RAWS = [b"", b'{"a": 1}', b"\xdb\xff\xff\xff\xff", b"\xdd\xff\xff\xff\xff", b"\xc6\x7f\0\0\0"]


@pytest.mark.parametrize("raw", BAD_RAWS)
def test_raw_bytes_that_are_no_value_are_refused_with_their_field(raw):
    model, bad = trained("naive", [({"a": 1}, "y")]), {"a": 2, "v": msgspec.Raw(raw)}
    before = model.to_bytes()
    for call in (model.predict_one, lambda x: model.learn_one(x, "y")):
        with pytest.raises(InputError, match=r"^field 'v'.*Raw"):
            call(bad)
    with pytest.raises(InputError, match=r"^row 1: field 'v'"):
        model.learn_many([{"a": 1}, bad, {"a": 3}], ["y", "y", "y"])
    assert model.to_bytes() == before


@pytest.mark.parametrize("raw", BAD_RAWS)
def test_a_malformed_record_costs_only_itself(raw):
    model, refused = NaiveBayes(), {}
    fields = [pack({"v": "x"}), pack({"v": msgspec.Raw(raw)}), pack({"v": "z"})]
    Learner(model).predict(
        Rows(fields, Labels.of("abc")), DecisionRule(), True, refused.__setitem__, pytest.fail
    )
    assert {row: fault.code for row, fault in refused.items()} == {1: "malformed"}
    assert model.feature_counts == {"v": {"x": {"a": 1}, "z": {"c": 1}}}


@pytest.mark.parametrize(
    ("packed", "weights"),
    [
        (as_list([pack({"v": "x"})]), None),
        (as_list([pack({"v": "x"})] * 3), None),
        (as_list([pack({"v": "x"}), pack({"v": "long"})[:-2]]), None),
        (as_list([pack({"v": "x"})] * 2), [1.0]),
        (b"", None),
    ],
    ids=["too few", "too many", "cut", "weights", "empty"],
)
def test_a_lesson_whose_parts_do_not_fit_teaches_nothing(packed, weights):
    model, refused = NaiveBayes(), {}
    Learner(model).learn(packed, Labels.of("ab"), weights, refused.__setitem__, 2)
    assert ([fault.code for fault in refused.values()], model.n_learnt) == (["malformed"] * 2, 0)


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_array])
def test_a_sparse_matrix_with_wild_indices_is_refused(layout):
    X = layout(np.ones((9, 2)))
    X.indices[3] = 10**9
    with pytest.raises(InputError, match="not a valid sparse matrix"):
        MultinomialNB().learn_many(X, range(9))


@pytest.mark.parametrize("label", ["known", "new"])
@pytest.mark.parametrize("weight", [decimal.Decimal("2.5"), fractions.Fraction(5, 2)])
@pytest.mark.parametrize(
    "kind", [dataclasses.make_dataclass("Event", ["v"]), msgspec.defstruct("Event", ["v"])]
)
def test_what_is_taken_does_not_depend_on_whether_the_class_is_known(kind, weight, label):
    one, many, plain = (trained("naive", [({"v": "x"}, "known")]) for _ in range(3))
    one.learn_one(kind("x"), label, weight)
    many.learn_many([kind("x")], [label], [weight])
    plain.learn_one({"v": "x"}, label, 2.5)
    assert one.to_bytes() == many.to_bytes() == plain.to_bytes()
    for bad in ("2", decimal.Decimal("sNaN"), None, np.ones(2)):
        with pytest.raises(InputError, match="weight"):
            one.learn_one({"v": "x"}, label, bad)


def is_interrupted(call, at):
    """Raise KeyboardInterrupt before the `at`-th line that `call` runs in the library."""
    lines, library = itertools.count(), str(Path(streamnb.__file__).parent)

    def trace(frame, event, _):
        if event == "line" and next(lines) == at:
            raise KeyboardInterrupt
        return trace if frame.f_code.co_filename.startswith(library) else None

    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


def novel(name):
    """Events that bring a class and a feature, and values enough for an eviction."""
    return [(x | {"fresh": 1}, y) for x, y in stream(name, 4, seed=1, classes="uvwxyz")]


ACTIONS = {
    "learn_one": lambda model, name: [model.learn_one(x, y) for x, y in novel(name)[:2]],
    "learn_many": lambda model, name: model.learn_many(*zip(*novel(name), strict=True)),
    "matrix": lambda model, _: model.learn_many(np.ones((3, 9)), ["p", "q", "a"]),
    "merge": lambda model, name: model.merge(loads(OTHERS[name])),
}
OTHERS = {}


@pytest.mark.parametrize(
    ("name", "action"),
    [
        *(("naive", action) for action in ACTIONS),
        *((name, "learn_many") for name in ("adaptive", "bernoulli", "normal")),
    ],
)
def test_an_interrupt_at_any_line_leaves_a_sound_model(name, action):
    events, limits = list(stream(name, 40)), Limits(values=12)
    saved = trained(name, events, limits=limits).to_bytes()
    OTHERS[name] = trained(name, novel(name), limits=limits).to_bytes()
    ACTIONS[action](loads(saved), name)  # so that compiling isn't traced
    for at in itertools.count():
        model = loads(saved)
        model.predict_one(events[0][0])
        if not is_interrupted(lambda: ACTIONS[action](model, name), at):  # noqa: B023
            break
        reloaded = loads(model.to_bytes())
        for one in (model, reloaded):
            one.learn_one(*events[1])
            one.learn_one({"later": 1}, "last")
        assert model.to_bytes() == reloaded.to_bytes(), at
        assert all(model.class_counts[label] for label in model.classes_), at
    assert at > 50


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_gets_a_whole_model_while_another_thread_learns():
    model, events, stop = NaiveBayes(limits=Limits(values=12)), list(stream("naive", 200)), []
    model.learn_many(*zip(*events, strict=True))
    loads(model.to_bytes()).predict_one({})

    def learn():
        while not stop:
            model.learn_many(*zip(*events, strict=True))

    (thread := threading.Thread(target=learn)).start()
    try:
        for _ in range(10):
            if not (child := os.fork()):
                try:
                    signal.signal(signal.SIGALRM, signal.SIG_DFL)
                    signal.alarm(60)  # a child that hangs is ended
                    os._exit(loads(model.to_bytes()).n_learnt % 200 != 0)
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.append(True)
        thread.join()
