"""Whatever any release wrote still opens, whole."""

import json
from pathlib import Path

import pytest

from streamnb import load
from streamnb_consumers import Options, replay
from streamnb_consumers.formats.recordings import from_kcat
from streamnb_consumers.formats.state_file import StateFile
from streamnb_consumers.worker.changelog import Changelog
from streamnb_consumers.worker.replica import current_model
from tests.simulation.memory_kafka import Client, Kafka
from tests.simulation.schedule import Bystander
from tests.support.models import assert_same_counts

pytestmark = pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parents[1].glob("fixtures/v*")), ids=lambda path: path.name
)


def test_model_files_go_on_as_they_would_have(folder):
    for name, answer in json.loads((folder / "answers.json").read_text()).items():
        model = load(folder / f"{name}.snb")
        model.learn_one(answer["x"], answer["y"])
        assert model.predict_proba_one(answer["x"]) == pytest.approx(answer["proba"], abs=1e-9)


def test_the_model_log_the_changelog_and_the_recording_agree(folder):
    kafka = Kafka()
    for topic in ("group.model-log", "group.waiting"):
        kafka.create(topic, 1)
        slots = kafka.logs[topic, 0].slots
        for record in map(from_kcat, (folder / f"{topic}.jsonl").read_bytes().splitlines()):
            slots += [(None, None)] * (record.offset - len(slots)) + [(record, None)]
    cluster = Client(kafka, Bystander())
    model = current_model(cluster, "group")
    summary = replay(folder / "events.jsonl", replayed := model.clone())
    assert (model.n_learnt, summary["events"], summary["rejected"]) == (30, 40, 1)
    assert_same_counts(model, replayed)
    changelog = Changelog(cluster, ("group.waiting", 0), Options(), StateFile())
    changelog.restore(keep_alive=int)
    entries = [*changelog.unrouted, *changelog.buffer.store.close_all()]
    waiting = [entry.id for entry in entries if entry.learnt is None]
    assert waiting == [f"e{index}" for index in range(30, 40)]
