import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import click
import pytest

from streamnb import NaiveBayes, load
from streamnb.records import MODELS
from streamnb_consumers import UsageError
from streamnb_consumers.cli.flags import flags_of, from_flags
from streamnb_consumers.cli.main import cli
from streamnb_consumers.cli.settings import Command
from streamnb_consumers.declarations import duration, option
from streamnb_consumers.kafka.properties import Properties, read_properties
from streamnb_consumers.worker.group_config import settings_of
from tests.support.commands import streamnb, succeed, write_lines
from tests.support.streams import events

pytestmark = pytest.mark.usefixtures("here")
CONFIG = """
bootstrap-server = ["a:9092", "b:9092"]
topic = "events"
alpha = 2
prior_alpha = 3
categorical = ["visits"]
ignore = "device"
limit.classes = 7
property.session.timeout.ms = 9000
"""


def test_a_flag_outranks_a_variable_which_outranks_the_file(monkeypatch):
    def saved(*flags):
        succeed("replay", write_lines("log.jsonl", events(9)), "--save", "model.snb", *flags)
        return load("model.snb")

    Path("streamnb.toml").write_text(CONFIG)
    model = saved("--config", "streamnb.toml")
    assert (model.alpha, model.prior_alpha, model.limits.classes, list(model.feature_counts)) == (
        2,
        3,
        7,
        ["visits", "country"],
    )
    monkeypatch.setenv("STREAMNB_CONFIG", "streamnb.toml")
    monkeypatch.setenv("STREAMNB_PRIOR_ALPHA", "4")
    assert [(m.alpha, m.prior_alpha) for m in (saved(), saved("--prior-alpha", 5))] == [
        (2, 4),
        (2, 5),
    ]


def test_the_worker_reads_the_same_file_and_variables(monkeypatch):
    Path("streamnb.toml").write_text(CONFIG)
    monkeypatch.setenv("STREAMNB_GROUP", "g")
    monkeypatch.setenv("STREAMNB_EXIT_AT_END", "true")
    flags = (
        cli.commands["worker"]
        .make_context(
            "worker", ["--config", "streamnb.toml"], cli.make_context("streamnb", ["worker"])
        )
        .params
    )
    expected = {
        "bootstrap_servers": "a:9092,b:9092",
        "topic": "events",
        "group": "g",
        "exit_at_end": True,
        "property": ("session.timeout.ms=9000",),
    }
    assert expected.items() <= flags.items()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("alhpa = 1", "unknown key 'alhpa'; did you mean 'alpha'?"),
        ("alpha = [1, 2]", "one value"),
        ('alpha = "x"', "not a valid float"),
        ("alpha =", "line 1"),
    ],
)
def test_a_bad_file_is_a_wrong_call(text, message):
    Path("bad.toml").write_text(text + "\n")
    result = streamnb("replay", write_lines("log.jsonl", events(9)), "--config", "bad.toml")
    assert result.code == 2
    assert message in result.err


@dataclass(frozen=True)
class Declared:
    sample_size: int = option(10, "N", "How many.", shared="group")
    wait: float = option("2m", "TIME", "How long.", parse=duration)
    echo: bool = option(True, None, "Keep quiet.")
    order: Literal["up", "down"] | None = option(None, None, "Which way.")
    tag: Sequence[str] = option((), "T", "Repeats.", shared="followers")


def test_one_declaration_gives_a_flag_a_variable_a_key_and_a_stored_setting(monkeypatch):
    @click.command(cls=Command)
    @flags_of(Declared)
    def probe(**flags):
        found.append(from_flags(Declared, flags))

    found = []
    monkeypatch.setitem(cli.commands, "probe", probe)
    Path("probe.toml").write_text('tag = ["b", "a"]\nwait = 5\n')
    succeed("probe")
    monkeypatch.setenv("STREAMNB_SAMPLE_SIZE", "3")
    succeed("probe", "--config", "probe.toml", "--no-echo", "--order", "up")
    assert found == [Declared(10, 120, True, None, ()), Declared(3, 5, False, "up", ("b", "a"))]
    assert settings_of(found[1]) == {"sample_size": 3, "tag": ["a", "b"]}
    assert "How long.  [default: 2m]" in succeed("probe", "--help").out
    wrong = streamnb("probe", "--wait", "soon")
    assert (wrong.code, wrong.err.partition(" is ")[0]) == (2, "error: --wait: 'soon'")


def test_a_new_model_and_its_parameters_need_no_flag_of_their_own(monkeypatch):
    def make(rounds=1, eager=False, rate=0.5, limits=None):
        given.append((rounds, eager, rate))
        return NaiveBayes()

    given, make.kinds = [], NaiveBayes.kinds
    monkeypatch.setitem(MODELS, "novel", make)
    log = write_lines("log.jsonl", events(9))
    succeed("replay", log, "--model", "novel:rounds=3,eager=true,rate=2")
    assert repr(given[-1]) == "(3, True, 2.0)"
    assert "novel" in streamnb("replay", log, "--model", "unknown").err


def test_logs_may_be_json():
    result = streamnb("replay", write_lines("log.jsonl", [b"{junk"]), "--log-format", "json")
    assert [json.loads(line)["level"] for line in result.err.splitlines()] == ["warning", "error"]


@pytest.mark.parametrize("command", cli.commands)
def test_help_has_an_example(command):
    assert f"streamnb {command} " in succeed(command, "--help").out.partition("Example")[2]


def test_version_and_help_import_nothing_heavy():
    assert version("streamnb") in succeed("--version").out
    script = "import sys; from streamnb_consumers.cli.main import run; run(['--help'])"
    script += "; [run([command, '--help']) for command in ('replay', 'worker')]"
    script += "; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize(
    "setting",
    [
        "enable.auto.commit=true",
        "isolation.level=read_uncommitted",
        "acks=1",
        "transactional.id=x",
        "auto.offset.reset=latest",
    ],
)
def test_a_client_setting_that_would_break_exactly_once_is_refused(setting):
    result = streamnb("worker", "-b", "127.0.0.1:1", "--topic", "t", "--group", "g", "-X", setting)
    assert result.code == 2
    assert f"{setting.partition('=')[0]} would break exactly-once: " in result.err


def test_a_java_properties_file_is_understood():
    Path("client.properties").write_text(
        "# from the console\nsecurity.protocol=sasl_plaintext\nacks = all\nsasl.mechanisms=PLAIN\n"
        "sasl.jaas.config=a.b.PlainLoginModule required \\\n"
        '  username=\'me\' password="p=a;s\\"s";\n'
    )
    assert Properties(read_properties("client.properties")).for_kafka_python() == {
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_mechanism": "PLAIN",
        "sasl_plain_username": "me",
        "sasl_plain_password": 'p=a;s"s',
    }


def test_a_mistyped_client_setting_is_named_without_its_value():
    with pytest.raises(
        UsageError,
        match=r"^kafka-python has no setting sasl.pasword; did you mean 'sasl.password'\?$",
    ):
        Properties({"sasl.pasword": "secret"}).for_kafka_python()
