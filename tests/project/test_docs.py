"""Runs each page's `sh` and `python` blocks in order, but not its `console` blocks."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import topics

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks_of(page):
    return re.findall(
        r"^```(sh|python|toml)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    )


@pytest.mark.parametrize("page", [*filter(blocks_of, PAGES)], ids=lambda page: page.name)
def test_the_commands_and_code_run(page, here, request):
    shutil.copytree(ROOT / "examples", "examples")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    program, suffix = "", topics.unique("")
    for language, code in blocks_of(page):
        text = re.sub(
            r"(?<![\w/])(payments|chargebacks|scoring|fraud-\d)(?=[\s\".,]|$)(?!\.(?:py|jsonl|csv))",
            rf"\1{suffix}",
            code,
        )
        if "127.0.0.1:9092" in text:
            text = text.replace("127.0.0.1:9092", request.getfixturevalue("broker").address)
        if language == "toml":
            Path("streamnb.toml").write_text(text)
        elif language == "sh":
            subprocess.run(["bash", "-euo", "pipefail", "-c", text], env=environment, check=True)
        else:
            program += text
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()


def test_a_folder_imports_only_those_above_it_in_the_architecture():
    folders = re.findall(r"^\| `(\w+/\w+)` \|", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert {ROOT / folder for folder in folders} == {
        path.parent
        for package in ("streamnb", "consumers")
        for path in ROOT.glob(f"{package}/*/__init__.py")
    }
    for index, folder in enumerate(folders):
        below = "|".join(later.partition("/")[2] for later in folders[index + 1 :]) or "(?!)"
        for path in (ROOT / folder).rglob("*.py"):
            assert not re.search(rf"from (streamnb\.|\.\.+)({below})\b", path.read_text()), path
