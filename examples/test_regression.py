"""A replay as a regression test. After an intended change, run it with STREAMNB_UPDATE=1."""

from pathlib import Path

from streamnb import NaiveBayes
from streamnb_consumers import verify

HERE = Path(__file__).parent


def test_predictions_have_not_changed():
    verify(HERE / "buys_computer.csv", HERE / "expected.jsonl", NaiveBayes(alpha=1))
