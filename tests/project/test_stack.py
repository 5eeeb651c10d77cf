"""The Compose stack, as far as it can be run with no container engine."""

import json
import os
import re
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import yaml

from tests.support import topics
from tests.support.broker import free_port

DOCKER = Path(__file__).parents[2] / "docker"
SERVICES = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def test_compose_accepts_the_file_and_publishes_only_on_loopback():
    command = [
        program("docker-compose"),
        "-f",
        DOCKER / "compose.yaml",
        "config",
        "--format",
        "json",
    ]
    services = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)[
        "services"
    ]
    assert {
        port["host_ip"] for service in services.values() for port in service.get("ports", [])
    } == {"127.0.0.1"}
    assert services["worker"]["read_only"]


def test_the_stacks_commands_run_and_prometheus_scrapes_the_worker(broker, here):
    prometheus, worker_port, web = program("prometheus"), free_port(), f"127.0.0.1:{free_port()}"

    def start(name):
        service = SERVICES[name]
        swaps = {
            "/examples": str(DOCKER.parent / "examples"),
            "0.0.0.0": "127.0.0.1",
            "9464": str(worker_port),
        }
        command = json.dumps([*service.get("entrypoint", ["streamnb"]), *service["command"]])
        for theirs, ours in swaps.items():
            command = command.replace(theirs, ours)
        own = {
            "STREAMNB_BOOTSTRAP_SERVER": broker.address,
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        return background(json.loads(command), env=os.environ | service["environment"] | own)

    def background(command, **options):
        process = stack.enter_context(subprocess.Popen(command, start_new_session=True, **options))
        stack.callback(lambda: process.poll() is None and os.killpg(process.pid, 9))
        return process

    def ask(path):
        with (
            suppress(urllib.error.URLError),
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://{web}/api/v1/{path}"
            ) as reply,
        ):
            return json.load(reply)["data"]
        return {}

    def rules():
        return [rule for group in ask("rules").get("groups", []) for rule in group["rules"]]

    config = yaml.safe_load((DOCKER / "prometheus.yml").read_text())
    config["scrape_configs"] = [
        {"job_name": "streamnb", "static_configs": [{"targets": [f"127.0.0.1:{worker_port}"]}]}
    ]
    Path("prometheus.yml").write_text(yaml.dump(config))
    alerts = Path(shutil.copy(DOCKER / "alerts.yml", ".")).read_text()
    with ExitStack() as stack:
        assert start("topic").wait() == 0
        start("producer"), start("worker")
        background([prometheus, f"--web.listen-address={web}"])
        topics.wait_for(lambda: ask("query?query=streamnb_rolling_accuracy>0.9").get("result"), 180)
        topics.wait_for(
            lambda: {(rule["health"], rule["state"]) for rule in rules()} == {("ok", "inactive")}
        )
        assert len(rules()) == alerts.count("alert:")
        assert set(re.findall(r"streamnb_\w+", alerts)) <= set(ask("label/__name__/values"))
