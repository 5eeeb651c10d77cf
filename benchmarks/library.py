"""The library's calls against River's and scikit-learn's."""

import pickle
import tempfile
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from river import feature_extraction
from river import naive_bayes as river
from scipy import sparse
from sklearn import naive_bayes as sklearn
from sklearn.preprocessing import OrdinalEncoder

import streamnb
from benchmarks import shapes
from benchmarks.peers.river_model import Mixed
from benchmarks.timing import Row, cpu_seconds

BOTH, LEARN = "`predict_proba_one` + `learn_one`", "`learn_one`"
BUDGET = 0.08


def microseconds(model, events, predicts):
    """Runs over as many events as fit in the budget."""

    def both(some):
        for x, y in some:
            proba = model.predict_proba_one(x)
            model.learn_one(x, y)
        assert abs(sum(proba.values()) - 1) < 1e-6

    def learn(some):
        for x, y in some:
            model.learn_one(x, y)

    call = both if predicts else learn
    each = cpu_seconds(lambda: call(events[:2]), 1) / 2
    some = events[: max(2, int(BUDGET / max(each, 1e-6)))]
    return cpu_seconds(lambda: call(some), 1 if each > BUDGET else 3) / len(some) * 1e6


def compare(shape, ours, theirs, stream, targets, peer="River"):
    events = list(stream)
    for model in (ours, theirs):
        for x, y in events:
            model.learn_one(x, y)
    for path, target in zip((BOTH, LEARN), targets, strict=False):
        our_time, their_time = (
            microseconds(model, events, path == BOTH) for model in (ours, theirs)
        )
        yield Row(path, shape, our_time, peer, their_time, target)


def one_event(folder):
    def twins(name, shape, stream, *targets):
        return compare(
            f"{name}, {shape}", getattr(streamnb, name)(), getattr(river, name)(), stream, targets
        )

    for features, classes in ((20, 2), (4, 2), (1000, 2), (20, 150)):
        size, shape = 60_000 // features, f"{features:,} features, {classes} classes"
        yield from twins("CategoricalNB", shape, shapes.categorical(size, features, classes), 20, 5)
        yield from twins("GaussianNB", shape, shapes.numeric(size, features, classes), 12, 2)
    yield from twins(
        "CategoricalNB", "10% of 200 features", shapes.categorical(3000, 200, presence=0.1), 20, 5
    )
    yield from twins(
        "CategoricalNB", "a million categories", shapes.categorical(72_000, values=10**8), 20, 5
    )
    for name in ("MultinomialNB", "BernoulliNB", "ComplementNB"):
        for words, classes in ((15, 2), (1000, 2), (15, 150)):
            bags = (
                (dict(Counter(text.split())), y)
                for text, y in shapes.text(30_000 // words, words, classes)
            )
            yield from twins(
                name,
                f"{words:,} words, {classes} classes",
                bags,
                20,
                *[5] * (name == "MultinomialNB"),
            )

    texts = (
        shapes.real(folder, "sms_spam")
        if folder
        else (({"text": text}, y) for text, y in shapes.text(3000))
    )
    pipeline = feature_extraction.BagOfWords(on="text") | river.MultinomialNB()
    name = "sms_spam" if folder else "15 words"
    yield from compare(
        f"NaiveBayes, text, {name}",
        streamnb.NaiveBayes(features={"text": "text"}),
        pipeline,
        texts,
        (20, 5),
    )
    name, events = shapes.log_events(folder, 5000)
    mixed = [({f: v for f, v in e.items() if f not in ("id", "label")}, e["label"]) for e in events]
    yield from compare(f"NaiveBayes, {name}", streamnb.NaiveBayes(), Mixed(), mixed, (10,))


def batch(shape, name, X, y, encode=False):
    """scikit-learn needs its encoder on strings, which is fitted as part of learning."""
    fitted = {}

    def learn_ours():
        fitted["ours"] = getattr(streamnb, name)()
        fitted["ours"].learn_many(X, y)

    def learn_theirs():
        fitted["encoder"] = OrdinalEncoder(dtype=np.intp)
        fitted["theirs"] = getattr(sklearn, name)().fit(
            fitted["encoder"].fit_transform(X) if encode else X, y
        )

    def predict_theirs():
        return fitted["theirs"].predict_proba(fitted["encoder"].transform(X) if encode else X)

    def predict_ours():
        return fitted["ours"].predict_proba_many(X)

    for path, calls in (
        ("`learn_many`", (learn_ours, learn_theirs)),
        ("`predict_proba_many`", (predict_ours, predict_theirs)),
    ):
        ours, theirs = (cpu_seconds(call) / X.shape[0] * 1e6 for call in calls)
        yield Row(path, f"{name}, {shape}", ours, "scikit-learn", theirs, 3)
    assert np.allclose(predict_ours(), predict_theirs(), atol=1e-4)


def batches():
    rng = np.random.default_rng(0)
    for rows, features, classes in (
        (100_000, 20, 2),
        (100, 20, 2),
        (100_000, 4, 2),
        (2000, 1000, 2),
        (10_000, 20, 150),
    ):
        X, y = rng.normal(size=(rows, features)), np.arange(rows) % classes
        yield from batch(f"array {rows:,} by {features:,}, {classes} classes", "GaussianNB", X, y)
    for rows, classes in ((50_000, 2), (5000, 150)):
        words = rng.zipf(1.3, rows * 30) % 5000
        words[:5000] = np.arange(5000)
        X, y = (
            sparse.csr_array((np.ones(len(words)), (np.arange(len(words)) // 30, words))),
            rng.integers(classes, size=rows),
        )
        yield from batch(
            f"sparse, {rows:,} texts of 30 words, {classes} classes", "MultinomialNB", X, y
        )
    for rows in (30_000, 100):
        events, y = zip(*shapes.categorical(rows), strict=True)
        yield from batch(
            f"frame of strings {rows:,} by 20",
            "CategoricalNB",
            pd.DataFrame(events),
            np.array(y),
            encode=True,
        )


def checkpoint():
    ours, theirs, shape = streamnb.CategoricalNB(), river.CategoricalNB(), "a million categories"
    for x, y in shapes.categorical(72_000, values=10**8):
        ours.learn_one(x, y)
        theirs.learn_one(x, y)
    with tempfile.TemporaryDirectory() as folder:
        our_file, their_file = Path(folder, "ours"), Path(folder, "theirs")
        saves = (
            lambda: ours.save(our_file),
            lambda: their_file.write_bytes(pickle.dumps(theirs, 5)),
        )
        loads = (lambda: streamnb.load(our_file), lambda: pickle.loads(their_file.read_bytes()))
        for what, (our_call, their_call) in (("save", saves), ("load", loads)):
            yield Row(
                "checkpoint",
                f"{what}, {shape}",
                cpu_seconds(our_call) * 1e3,
                "pickle of River",
                cpu_seconds(their_call, 1) * 1e3,
                5,
                "ms",
            )
        yield Row(
            "checkpoint",
            f"file, {shape}",
            our_file.stat().st_size / 1e6,
            "pickle of River",
            their_file.stat().st_size / 1e6,
            3,
            "MB",
        )
        our_memory, their_memory = map(_megabytes_held, loads)
        yield Row("checkpoint", f"memory, {shape}", our_memory, "River", their_memory, 3, "MB")


def _megabytes_held(load):
    tracemalloc.start()
    model = load()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(model.class_counts) == 2
    return held / 1e6


def rows(folder):
    yield from one_event(folder)
    yield from batches()
    yield from checkpoint()
