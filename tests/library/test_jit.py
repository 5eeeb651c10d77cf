"""Kernels without a usable cache, and without a compiler."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.models import MODELS, stream, trained

ROOT = Path(__file__).parents[2]
# One small kernel stands for all: making a model with a feature compiles the index.
PROGRAM = """
import logging
logging.basicConfig(level=logging.INFO)
import streamnb
print(streamnb.MultinomialNB().size.features)
"""


def run(program, **variables):
    command, environment = [sys.executable, "-c", program], os.environ | variables
    done = subprocess.run(command, env=environment, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return done


def flipped(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


def test_a_damaged_cache_is_compiled_again_and_mended(tmp_path):
    def compiles():
        return "compiling" in run(PROGRAM, NUMBA_CACHE_DIR=str(tmp_path)).stderr

    assert compiles()
    for damage in (lambda data: b"", lambda data: data[:100], flipped):
        for file in tmp_path.rglob("*.nbc"):
            file.write_bytes(damage(file.read_bytes()))
        assert compiles()
    assert not compiles()


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path):
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    assert run(full_disk + PROGRAM, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "1\n"
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def answers():
    """What each model says by each way in, through evictions and a round of crosses."""
    import numpy as np
    from scipy import sparse

    from streamnb import Limits
    from streamnb.models.loading import loads

    found = []
    for name in MODELS:
        events = list(stream(name, 300 if name == "adaptive" else 40))
        model = loads(trained(name, events, limits=Limits(values=14)).to_bytes())
        found += model.predict_proba_one(events[0][0]).values()
        found += model.explain_one(events[0][0]).values()
        for X in (np.arange(18.0).reshape(9, 2), sparse.csr_array(np.arange(18).reshape(9, 2))):
            (model := MODELS[name]()).learn_many(X, np.arange(9) % 2)
            found += model.predict_proba_many(X).ravel().tolist()
    odd = [{"body": "Free 奖品 £5", "n": [-3, 2**63], "a": {"b": True}, "c": "1.5e3"}, {"c": "x"}]
    model = trained("naive", zip(odd, "ab", strict=True), features={"body": "text"}, alpha=0)
    return found + list(model.predict_proba_one(odd[0]).values())


def test_the_interpreter_gives_the_compiled_answers():
    program = f"from {__name__} import *; print(json.dumps(answers()))"
    done = run(program, NUMBA_DISABLE_JIT="1", PYTHONWARNINGS="error::RuntimeWarning")
    assert json.loads(done.stdout) == pytest.approx(answers(), abs=1e-9)
