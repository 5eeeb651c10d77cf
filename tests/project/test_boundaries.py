"""The consumers use the library only through its public names and `streamnb.records`."""

import ast
from pathlib import Path

import pytest

import streamnb
import streamnb.records

ALLOWED = {
    f"{module.__name__}.{name}"
    for module in (streamnb, streamnb.records)
    for name in module.__all__
}


def trespasses(source):
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute) and node.attr == "engine":
            yield ".engine"
        yield from (n for n in names if n.partition(".")[0] == "streamnb" and n not in ALLOWED)


def test_the_consumers_keep_to_the_public_names():
    paths = list((Path(__file__).parents[2] / "consumers").rglob("*.py"))
    assert paths
    assert [(path.name, name) for path in paths for name in trespasses(path.read_text())] == []


@pytest.mark.parametrize(
    "source",
    [
        "import streamnb.counts",
        "from streamnb import counts",
        "from streamnb.records import np",
        "from streamnb.inputs.batch import as_text",
        "step.model.engine.lock",
    ],
)
def test_each_way_round_them_is_caught(source):
    assert len(list(trespasses(source))) == 1
