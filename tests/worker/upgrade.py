"""Groups that the first release's own code made. `make test-upgrade` runs these."""

import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from streamnb import NaiveBayes
from streamnb_consumers import Options
from streamnb_consumers.formats.state_file import StateFile
from streamnb_consumers.worker.changelog import Changelog
from tests.support import topics
from tests.support.commands import spawn
from tests.support.streams import events

RELEASE_1 = "4812d7a"
EVENTS = [event | {"label": None} for event in events(120)]
LABELS = [{"id": event["id"], "label": event["label"]} for event in events(120)]


@pytest.fixture
def release_1():
    """Starts a worker of the release that wrote format version 1."""
    root = Path(__file__).parents[2]
    folder = root / "build" / RELEASE_1  # kept, so that its kernels are compiled only once
    if not (folder / "streamnb_consumers").exists():
        command = ["git", "archive", RELEASE_1, "streamnb", "consumers"]
        if (archive := subprocess.run(command, cwd=root, capture_output=True)).returncode:
            pytest.skip(f"this clone lacks commit {RELEASE_1}")
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
        (folder / "consumers").rename(folder / "streamnb_consumers")
    place = {"cwd": folder, "env": {"PYTHONPATH": str(folder)}}
    return lambda *arguments: spawn(*arguments, **place, stderr=subprocess.PIPE, text=True)


@pytest.fixture
def old(site, release_1):
    """A running worker with a stuck clock, waiting events, and labels in the wrong partition."""
    site.create(3, message_timestamp_after_max_ms=2**63 - 1)
    site.labels = topics.create(site.address, topics.unique("labels"), 3)
    site.late = ["--labels-topic", site.labels, "--model", "naive"]
    site.processes.append(worker := release_1(*site.worker_command(*site.late)))
    lines = []
    while not (line := worker.stderr.readline()).startswith("partitions"):
        lines.append(line)
        assert line, "".join(lines)
    site.send([{}], partition=0, timestamp_ms=time.time_ns() // 1000).await_predictions(1)
    topics.send(site.address, site.labels, LABELS[:30])
    site.send(EVENTS[:90]).await_predictions(91)
    topics.send(site.address, site.labels, LABELS[30:60], key_of=lambda _: "astray")
    topics.wait_for(lambda: site.model().n_learnt >= 30)
    return worker


def finish(site, cluster, *options, group):
    site.send(EVENTS[90:])
    topics.send(site.address, site.labels, [*LABELS[60:], LABELS[0]])
    site.drain(*site.late, *options, group=group)
    expected, model = NaiveBayes(), site.model(group)
    for event in events(120):
        expected.learn_one({"country": event["country"]}, event["label"])
    assert model.n_learnt == 120
    assert model.feature_counts["country"] == expected.feature_counts["country"]
    assert topics.committed_records(site.address, f"{group}.rejects") == []

    times = []
    for number in range(3):
        partition = f"{group}.waiting", number
        with closing(Changelog(cluster, partition, Options(), StateFile())) as changelog:
            changelog.restore(keep_alive=int)
            times += [entry.time for entry in changelog.buffer.store.close_all()]
    assert len(times) == 120 and max(times) <= time.time() * 1000


def test_the_group_goes_on_without_its_cap_and_the_old_worker_stops(site, cluster, old):
    finish(site, cluster, group=site.group)
    assert "format version 2 is unknown" in old.communicate(timeout=60)[1]
    assert len(site.predictions()) == 121
    assert "1000000 here and None there" in site.refusal(*site.late, "--max-waiting", 10**6)


def test_a_new_group_takes_its_waiting_events_but_not_its_stuck_clock(site, cluster, old):
    site.stop(old)
    finish(site, cluster, "--from-group", site.group, group=f"{site.group}-2")
    assert len(site.predictions(f"{site.group}-2")) == 30
