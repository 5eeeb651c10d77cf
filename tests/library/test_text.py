import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb import InputError
from tests.support.models import trained


def tokens(text):
    model = trained("naive", [({"body": text}, "y")], features={"body": "text"})
    return Counter({token: counts["y"] for token, counts in model.feature_counts["body"].items()})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello, hello-WORLD 42!", "hello hello world 42"),
        ("Café cafe\u0301 ＣＡＦＥ", "cafe cafe cafe"),  # noqa: RUF001
        ("ΟΔΟΣ οδός Привет", "οδοσ οδοσ привет"),
        ("Straße STRAẞE ﬁne", "straße straße ﬁne"),
        ("नमस्ते दुनिया", "नमस्ते दुनिया"),
        ("안녕 세상", "안녕 세상"),
        ("免费奖品。ok", "免 费 奖 品 免费 费奖 奖品 ok"),
        ("ねこ", "ね こ ねこ"),
        ("win £5😀❤️", "win £ 5 😀 ❤"),
        (" ... ", ""),
    ],
)
def test_tokens(text, expected):
    assert tokens(text) == Counter(expected.split())


@given(st.text(max_size=300), st.text(max_size=300))
def test_a_space_separates_any_two_texts(first, second):
    assert tokens(f"{first} {second}") == tokens(first) + tokens(second)


def test_a_long_text_is_counted_whole():
    assert tokens("ab 好 " * 100_000) == {"ab": 100_000, "好": 100_000}


def test_text_is_multinomial_beside_other_kinds():
    events = [
        ({"body": "free free prize", "from": "x", "size": 1}, "spam"),
        ({"body": "lunch", "from": "y", "size": 1}, "ham"),
    ]
    model = trained("naive", events, features={"body": "text"})
    shares = model.explain_one({"body": "Free! free? new", "from": "x", "size": 1})
    free, new = 2 * math.log((3 / 6) / (1 / 4)), math.log((1 / 6) / (1 / 4))
    assert shares == pytest.approx(
        {"body:free": free, "from": math.log(2), "body:new": new, "size": 0, "(prior)": 0}
    )


def test_a_text_feature_takes_only_text():
    with pytest.raises(InputError, match="field 'body': expected text, got 3"):
        trained("naive", [({"body": 3}, "y")], features={"body": "text"})


@pytest.mark.parametrize("name", ["multinomial", "bernoulli", "complement"])
def test_a_text_equals_its_counts(name):
    from_text = trained(
        name, [({"body": "a b a"}, 0), ({"body": "b c"}, 1)], features={"body": "text"}
    )
    from_counts = trained(name, [({"a": 2, "b": 1}, 0), ({"b": 1, "c": 1}, 1)])
    assert from_text.feature_counts == from_counts.feature_counts
    assert from_text.predict_proba_one({"body": "a a d"}) == pytest.approx(
        from_counts.predict_proba_one({"a": 2, "d": 1})
    )
