"""Every model with a stream that suits it, and ways to compare models."""

import random
from collections.abc import Mapping

import pytest
from hypothesis import strategies as st

from streamnb.models import loading

MODELS = loading.MODELS
TOKEN_MODELS = ("multinomial", "bernoulli", "complement")
NUMBER_MODELS = tuple(name for name, model in MODELS.items() if model.kinds == ("numeric",))
GAUSSIAN_MODELS = ("gaussian", "normal")
MIXED_MODELS = tuple(name for name in ("naive", "adaptive") if name in MODELS)
MERGING_MODELS = tuple(name for name in MODELS if name != "adaptive")


def stream(name, size, seed=0, classes="abc"):
    """Labelled events in which fields come and go."""
    rng = random.Random(seed)
    for index in range(size):
        y = rng.choice(classes)
        lean = classes.index(y)
        numbers = {f"n{i}": rng.gauss(lean * i, 1 + i) for i in range(3 + index // 4 % 3)}
        categories = {f"c{i}": f"v{rng.randint(lean, lean + 2 + i)}" for i in range(3)}
        if name in TOKEN_MODELS:
            x = {f"t{int(rng.expovariate(0.2)) + 3 * lean}": rng.randint(1, 3) for _ in range(6)}
        else:
            x = (
                numbers
                if name in NUMBER_MODELS
                else categories
                if "numeric" not in MODELS[name].kinds
                else numbers | categories
            )
        yield {field: value for field, value in x.items() if rng.random() < 0.85}, y


def trained(name, events, **parameters):
    model = MODELS[name](**parameters)
    for x, y in events:
        model.learn_one(x, y)
    return model


def accepted_events(name):
    """Anything that the model must take, extremes included."""
    numbers = (
        st.floats(-1e100, 1e100)
        | st.integers(-(10**30), 10**30)
        | st.sampled_from([0.0, 1e-300, 1.0, float("nan")])
    )
    categories = st.text(max_size=3) | st.booleans()
    counts = st.floats(0, 1e100) | st.integers(0, 5)
    fields = {"n0": numbers, "n1": numbers, "n2": numbers}
    if name in TOKEN_MODELS:
        fields = dict.fromkeys(("t0", "t1", "t2", "t3"), counts)
    elif name not in NUMBER_MODELS:
        fields |= {"c0": categories, "c1": categories}
    return st.fixed_dictionaries(
        {}, optional={field: values | st.none() for field, values in fields.items()}
    )


def flattened(nested, path=()):
    if isinstance(nested, tuple):
        nested = dict(enumerate(nested))
    if not isinstance(nested, Mapping):
        return {path: nested}
    return {
        key: leaf
        for name, inner in nested.items()
        for key, leaf in flattened(inner, (*path, name)).items()
    }


def counts_of(model):
    return flattened(
        {
            "classes": model.class_counts,
            "values": model.feature_counts,
            "numbers": model.feature_moments,
        }
    )


def assert_same_counts(first, second):
    assert counts_of(first) == pytest.approx(counts_of(second), rel=1e-9, abs=1e-9)


def assert_same_answers(first, second, events, tolerance=1e-9):
    for x, _ in events:
        assert first.predict_proba_one(x) == pytest.approx(
            second.predict_proba_one(x), abs=tolerance
        )
