"""The recipe in docs/architecture.md, followed in a copy of the library."""

import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from tests.project.test_docs import ROOT, blocks_of
from tests.support.commands import STREAMNB, read_lines, write_lines


def test_a_poisson_model_is_one_new_file(here):
    shutil.copytree(ROOT / "streamnb", "streamnb", ignore=shutil.ignore_patterns("__pycache__"))
    (recipe,) = (code for _, code in blocks_of(ROOT / "docs/architecture.md") if "Poisson" in code)
    Path("streamnb/models/poisson.py").write_text(recipe)
    y = np.minimum(np.arange(60) % 3, 1)
    X = np.random.default_rng(0).poisson(np.array([[2, 9], [5, 4]])[y])
    rows = zip(X.tolist(), y.tolist(), strict=True)
    write_lines("past.jsonl", ({"a": a, "b": b, "label": label} for (a, b), label in rows))
    write_lines("now.jsonl", [{"a": 3, "b": 6}])
    for arguments in (
        "past.jsonl --model poisson:base-rate=0.5 --save model.snb",
        "now.jsonl --load model.snb --explain 3 --out out.jsonl",
    ):
        command = [*STREAMNB, "replay", *arguments.split()]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(here)}, check=True)

    rates = [(X[y == label].sum(axis=0) + 0.5) / size for label, size in ((0, 21), (1, 41))]
    prior = np.log([21 / 62, 41 / 62])
    expected = special.softmax(prior + stats.poisson.logpmf([3, 6], rates).sum(axis=1))
    (found,) = read_lines("out.jsonl")
    assert [found["proba"][label] for label in "01"] == pytest.approx(expected, abs=1e-12)
    odds = math.log(max(expected) / min(expected))
    assert sum(found["explanation"].values()) == pytest.approx(odds)

    shutil.copytree(ROOT / "tests", "tests", ignore=shutil.ignore_patterns("__pycache__"))
    conformance = ["tests/library/test_conformance.py", "-k", "poisson"]
    subprocess.run([sys.executable, "-m", "pytest", *conformance], check=True)
