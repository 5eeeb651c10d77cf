"""Damaged input is refused or leaves a model that works. A stray index raises IndexError."""

import copy
import hashlib
import random
from collections import Counter
from contextlib import suppress

import msgspec
import numpy as np
import pytest
import zstandard

from streamnb import InputError, Limits, MergeError, ModelFileError
from streamnb.jit.compiling import Kernel
from streamnb.models.loading import loads
from streamnb.persistence import model_file
from streamnb.records import DecisionRule, Labels, Learner, Rows, as_list, pack
from tests.fuzz.damage import damaged, overwritten
from tests.support.models import MIXED_MODELS, MODELS, TOKEN_MODELS, stream

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of absurd but finite counts
every_model = pytest.mark.parametrize("name", MODELS)
ODD = [None, -1, 0, 2, 1.5, 2**63, float("nan"), "", "a", b"a", [], ["a", "a"], {}, {"a": 1}, True]


def events_for(name, size, seed=0):
    more = {"deep": {"list": [1, 2.5, {"n": 2**60}]}}
    if name in MIXED_MODELS:
        more |= {"at": "2026-05-01T09:00Z", "price": "-$1,234.50", "note": "call me back", "t": 2e9}
    if name in MIXED_MODELS + TOKEN_MODELS:
        more["body"] = "Free 奖品 £5 at 2026-05-01T09:00Z"
    return [(x | more, y) for x, y in stream(name, size, seed)]


def model_for(name, size=300):
    text = {"features": {"body": "text"}} if name in MIXED_MODELS + TOKEN_MODELS else {}
    model = MODELS[name](limits=Limits(values=60), **text)
    model.learn_many(*zip(*events_for(name, size), strict=True))
    return model


def exercise(model, events):
    with suppress(InputError):  # the damage may have changed a feature's kind or a limit
        model.predict_learn_many(*zip(*events, strict=True))
        model.learn_one(events[0][0], "new")
        model.explain_one(events[0][0])
    with suppress(MergeError):
        model.merge(model)
    assert len(model.describe_features()) <= model.size.features
    assert model.feature_counts is not None and model.feature_moments is not None
    assert len(model.telling_values()) <= len(model.classes_)


def test_a_stray_index_would_be_noticed():
    with pytest.raises(IndexError):
        Kernel(lambda array, index: array[index]).call(np.zeros(1), 1)


def changed(content, rng):
    content = copy.deepcopy(content)
    learnt, recipe = content["learnt"], content["recipe"]
    if rng.random() < 0.75:
        name = rng.choice(sorted(learnt["arrays"]))
        change = rng.choice([overwritten] * 5 + [damaged])
        learnt["arrays"][name] = change(learnt["arrays"][name], rng)
    else:
        parts = [content, learnt, learnt["classes"], learnt["names"], recipe, recipe["limits"]]
        part = rng.choice(parts)
        key = rng.choice(sorted(part) if isinstance(part, dict) else range(len(part)))
        part[key] = rng.choice([*ODD, rng.choice(sorted(MODELS))])
    body = pack(content)
    return damaged(body, rng) if rng.random() < 0.1 else body


@every_model
def test_model_files(name):
    rng, saved, outcomes = random.Random(name), model_for(name).to_bytes(), Counter()
    content, events = model_file.unseal(saved)[1], events_for(name, 20, seed=1)
    for _ in range(600):
        body = zstandard.compress(changed(content, rng), 1)
        header = saved[:12] + len(body).to_bytes(8, "little") + hashlib.sha256(body).digest()
        try:
            model = loads(header + body)
        except ModelFileError:
            outcomes["refused"] += 1
        else:
            outcomes["loaded"] += 1
            exercise(model, events)
    assert min(outcomes["refused"], outcomes["loaded"]) > 60


@every_model
def test_lessons(name):
    rng, model, codes = random.Random(name), model_for(name), Counter()
    learner, rows = Learner(model), [pack(x) for x, _ in events_for(name, 50)]
    for _ in range(2000):
        some = rng.sample(rows, rng.randrange(4))
        labels = Labels.of([rng.choice("abcd") for _ in some])
        weights = rng.choice([None, None, [rng.choice([2, -1, float("nan")]) for _ in some]])
        packed = damaged(as_list(some), rng)
        learner.learn(
            packed, labels, weights, lambda _, f: codes.update([f.code]), rng.choice([1, 2])
        )
    assert codes["malformed"] > 100
    assert loads(model.to_bytes()).n_learnt > 400
    exercise(model, events_for(name, 20))


@every_model
def test_packed_events(name):
    rng, model, codes = random.Random(name), model_for(name), Counter()
    learner, rows = Learner(model), [pack(x) for x, _ in events_for(name, 50)]
    for _ in range(1500):
        bad = damaged(rng.choice(rows), rng)
        batch = Rows([rows[0], bad, rows[1]], Labels.of(["a", rng.choice([None, "b"]), "c"]))
        learner.predict(
            batch, DecisionRule(explain=2), True, lambda _, f: codes.update([f.code]), print
        )
        x = {"outer": msgspec.Raw(bad)}
        with suppress(InputError):
            model.explain_one(x)
            model.learn_one(x, "a")
    assert codes["malformed"] > 100
    assert loads(model.to_bytes()).n_learnt > 3000
    exercise(model, events_for(name, 20))
