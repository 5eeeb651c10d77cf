"""The package as users get it, in a clean environment away from the checkout."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from streamnb.models.loading import MODELS
from tests.support.commands import write_lines

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def source(tmp_path, monkeypatch):
    """What .dockerignore lets through, which is all that a build needs."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    (folder := tmp_path / "source/docker").mkdir(parents=True)
    for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        if (ROOT / name).is_dir():
            shutil.copytree(
                ROOT / name, folder.parent / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(ROOT / name, folder.parent / name)
    return folder.parent


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_installs_and_replays(way, source, here):
    if way == "wheel":
        run(sys.executable, "-m", "build", "--outdir", "dist", source)
        (package,) = Path("dist").glob("*.whl")
    else:
        for command in (
            "init",
            "add .",
            "-c user.name=test -c user.email=test@example.com commit -m test",
        ):
            run("git", *command.split(), cwd=source)
        package = f"git+{source.as_uri()}"
    run(sys.executable, "-m", "venv", "clean")
    run(
        "clean/bin/pip",
        "install",
        "--no-compile",
        "--constraint",
        ROOT / "constraints.txt",
        package,
    )
    shutil.rmtree(source)
    done = run("clean/bin/streamnb", "replay", ROOT / "examples/buys_computer.csv", "--json")
    assert json.loads(done.stdout)["labelled"] == 14
    assert "compiling" in done.stderr
    assert len(list(Path("clean").glob("lib/*/site-packages/streamnb*/py.typed"))) == 2
    assert (
        "extra"
        in subprocess.run(
            [
                "clean/bin/streamnb",
                "export",
                "-b",
                "127.0.0.1:1",
                "--group",
                "g",
                "-o",
                "m",
                "--client",
                "librdkafka",
            ],
            capture_output=True,
            text=True,
        ).stderr
    )


def test_the_images_steps_leave_nothing_to_compile_or_write(source, here):
    prefix, environment = here / "opt", dict(os.environ)
    for instruction, text in re.findall(
        r"^(ENV|RUN) (.*)", (ROOT / "docker/Dockerfile").read_text(), re.MULTILINE
    ):
        words = shlex.split(
            text.replace("/opt/streamnb", str(prefix)).replace("$PATH", os.environ["PATH"])
        )
        if instruction == "ENV":
            environment |= dict(word.split("=", 1) for word in words)
        else:
            run(
                *(sys.executable if word == "python" else word for word in words),
                cwd=source,
                env=environment,
            )

    def stamps():
        return {path: path.stat().st_mtime_ns for path in prefix.rglob("*")}

    before, log = stamps(), write_lines("log.jsonl", [{"x": 1, "label": "y"}] * 2)
    done = run("streamnb", "replay", log, *(f"--model={name}" for name in MODELS), env=environment)
    assert "compiling" not in done.stderr
    assert stamps() == before  # not even a probe of whether a folder is writable
