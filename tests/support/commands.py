"""Runs the command line, in this process or as its own."""

import io
import json
import logging
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from streamnb_consumers.cli.main import run

STREAMNB = [sys.executable, "-m", "streamnb_consumers"]


class Result(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def streamnb(*arguments):
    out, err, handlers = (
        io.TextIOWrapper(io.BytesIO()),
        io.StringIO(),
        logging.getLogger("streamnb").handlers[:],
    )
    with redirect_stdout(out), redirect_stderr(err):
        code = run(list(map(str, arguments)))
    logging.getLogger("streamnb").handlers = handlers
    out.seek(0)
    return Result(code, out.read(), err.getvalue())


def succeed(*arguments):
    result = streamnb(*arguments)
    assert result.code == 0, result.err
    return result


def spawn(*arguments, **options):
    return subprocess.Popen([*STREAMNB, *map(str, arguments)], **options)


def write_lines(path, events):
    lines = (event if isinstance(event, bytes) else json.dumps(event).encode() for event in events)
    Path(path).write_bytes(b"".join(line + b"\n" for line in lines))
    return path


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def predictions_of(*arguments):
    return [
        json.loads(line) for line in succeed("replay", *arguments, "--out", "-").out.splitlines()
    ]
