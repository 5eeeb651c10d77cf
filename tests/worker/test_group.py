"""Several workers, followers, late labels and new settings, on the real broker."""

import time
from pathlib import Path

import msgspec

from streamnb import Model, load
from streamnb_consumers.worker import bootstrap, group_config
from tests.support import topics
from tests.support.commands import streamnb, succeed, write_lines
from tests.support.models import assert_same_counts
from tests.support.streams import events


def replayed(stream, *options):
    succeed("replay", write_lines("stream.jsonl", stream), "--save", "replayed.snb", *options)
    return load("replayed.snb")


def split(stream):
    stream = list(stream)
    return [event | {"label": None} for event in stream], [
        {"id": e["id"], "label": e["label"]} for e in stream
    ]


def test_workers_come_and_go_and_learn_one_model(site):
    stream = list(events(6000))
    site.create(4)
    first, second = site.start("--model", "naive"), site.start("--model", "naive")
    site.send(stream[:2000])
    third = site.start()
    site.send(stream[2000:4000]).stop(first)
    site.send(stream[4000:]).await_predictions(6000)
    probes = []

    def answers_once_all_have_learnt():
        probes.extend({"id": f"probe{len(probes)}-{index}", "amount": 60} for index in range(40))
        found = site.send(probes[-40:]).await_predictions(6000 + len(probes))
        assert sorted(p["id"] for p in found) == sorted(event["id"] for event in stream + probes)
        latest = [p for p in found if p["id"] in {probe["id"] for probe in probes[-40:]}]
        return all(p["n_learnt"] >= 6000 for p in latest) and latest

    answers = topics.wait_for(answers_once_all_have_learnt)
    assert {p["partition"] for p in answers} == {0, 1, 2, 3}
    assert {(p["n_learnt"], str(p["proba"])) for p in answers} == {(6000, str(answers[0]["proba"]))}
    assert "partitions" in site.stop(second) + site.stop(third)
    assert_same_counts(site.model(), replayed(stream, "--model", "naive"))


def test_scorers_predict_from_a_live_group_or_a_file_and_learn_nothing(site):
    site.create().send(events(100)).drain("--ignore", "device")
    follower, scorers = f"{site.group}-follower", f"{site.group}-file"
    process = site.start("--no-learn", "--follow", site.group, group=follower)
    assert {(p["n_learnt"], *p["unseen"]) for p in site.await_predictions(100, follower)} == {
        (100,)
    }
    site.send(events(50)).drain("--ignore", "device")
    topics.wait_for(lambda: site.send([{}]).await_predictions(151, follower)[-1]["n_learnt"] == 150)
    site.stop(process)

    site.model()
    site.drain("--no-learn", "--load", "exported.snb", group=scorers)
    assert {p["n_learnt"] for p in site.predictions(scorers)} == {150}
    assert "ignore is ['x'] here and ['device'] there" in site.refusal(
        "--follow", site.group, "--ignore", "x", group=follower
    )


def test_a_worker_that_differs_is_refused_with_the_difference(site):
    site.create().send(events(10)).drain("--alpha", 2)
    assert "alpha is 1.0 here and 2.0 there" in site.refusal()
    assert "model is 'gaussian' here and 'naive' there" in site.refusal("--model", "gaussian")
    assert "ignore is ['device'] here and [] there" in site.refusal(
        "--alpha", 2, "--ignore", "device"
    )
    assert "features is {'visits': 'categorical'}" in site.refusal(
        "--alpha", 2, "--categorical", "visits"
    )
    site.drain("--alpha", 2, "--explain", 2, "--positive", "fraud", "--threshold", 0.1)


def test_without_a_model_a_new_group_is_adaptive_and_any_other_keeps_its_own(site):
    def kind(group=None):
        return site.model(group).recipe()["model"]

    declared, new, successor = ["--categorical", "visits"], f"{site.group}-1", f"{site.group}-2"
    site.create().send(events(10)).drain("--model", "naive", *declared)
    site.send(events(10)).drain(*declared)
    site.drain("--from-group", site.group, "--categorical", "amount", group=successor)
    site.drain("--follow", site.group, *declared, group=f"{site.group}-follower")
    site.drain(*declared, group=new)
    assert [kind(), kind(successor), kind(new)] == ["naive", "naive", "adaptive"]
    assert site.model().n_learnt == site.model(successor).n_learnt == 20
    assert "model is 'naive' here and 'adaptive' there" in site.refusal("--alpha", 2, group=new)


def test_a_group_from_before_an_option_existed_has_its_default(site, monkeypatch):
    def older_config(*arguments):
        config = group_config.new_config(*arguments)
        return msgspec.structs.replace(
            config, options=without(config.options, "max_waiting", "label")
        )

    def older_recipe(model, recipe=Model.recipe):
        limits = without(recipe(model)["limits"], "depth")
        return without(recipe(model), "var_floor") | {"limits": limits}

    def without(settings, *names):
        return {name: value for name, value in settings.items() if name not in names}

    with monkeypatch.context() as older:
        older.setattr(bootstrap, "new_config", older_config)
        older.setattr(Model, "recipe", older_recipe)
        site.create().drain("--model", "naive")
    site.send(events(10)).drain("--model", "naive")
    site.drain("--follow", site.group, group=f"{site.group}-follower")
    assert len(site.predictions()) == len(site.predictions(f"{site.group}-follower")) == 10
    assert "max-waiting is 5 here and None there" in site.refusal("--max-waiting", 5)
    assert "limit depth is 5 here and 16 there" in site.refusal("--limit", "depth=5")


def test_a_group_that_another_release_began_from_a_file_takes_the_same_command(site, monkeypatch):
    replayed(events(10))
    with monkeypatch.context() as older:
        older.setattr(group_config, "_checksum", lambda model: "of other bytes")
        site.create().drain("--load", "replayed.snb")
    site.send(events(5)).drain("--load", "replayed.snb")
    assert site.model().n_learnt == 15


def test_late_labels_survive_a_crash_and_a_backlog_on_either_topic(site):
    labels_topic, start = (
        topics.create(site.address, topics.unique("labels"), 2),
        int(time.time() * 1000) - 10**6,
    )
    unlabelled, labels = split(events(3000))
    options = ["--labels-topic", labels_topic, "--label-window", "25s", "--model", "naive"]
    site.create(2)
    for part in range(0, 2000, 500):  # the backlog spans more than the window
        site.send(unlabelled[part : part + 500], timestamp_ms=start + 40 * part)
        topics.send(
            site.address,
            labels_topic,
            labels[part : part + 500],
            timestamp_ms=start + 40 * part + 21_000,
        )
    site.send(unlabelled[2000:2500], timestamp_ms=start + 90_000)
    topics.send(site.address, labels_topic, labels[2500:], timestamp_ms=start + 90_000)
    worker = site.start(*options)
    site.await_predictions(2500)
    worker.kill()

    site.send(unlabelled[2500:], timestamp_ms=start + 91_000)
    more = [
        *labels[2000:2500],
        labels[2000],
        labels[2001] | {"label": "other"},
        labels[2001],
        {"id": "nobody", "label": "ok"},
    ]
    topics.send(site.address, labels_topic, more, timestamp_ms=start + 92_000)
    site.drain(*options)
    assert_same_counts(site.model(), replayed(events(3000), "--model", "naive"))

    site.send([{"id": f"tick{index}"} for index in range(9)], timestamp_ms=start + 200_000).drain(
        *options
    )
    codes = sorted(dict(reject.headers)["streamnb.code"] for reject in site.rejects())
    assert (len(site.predictions()), codes) == (3009, [b"unmatched_label"])


def test_a_new_group_takes_over_the_model_positions_and_waiting_events(site):
    labels_topic, successor = (
        topics.create(site.address, topics.unique("labels")),
        f"{site.group}-2",
    )
    (unlabelled, labels), late = split(events(300)), ["--labels-topic", labels_topic]
    site.create().send(unlabelled[:200])
    topics.send(site.address, labels_topic, labels[:100])
    worker = site.start(*late, "--model", "naive")
    site.await_predictions(200)
    change = [*late, "--from-group", site.group, "--alpha", 3]
    assert "still has workers" in site.refusal(*change, group=successor)
    site.stop(worker)

    site.send(unlabelled[200:])
    topics.send(site.address, labels_topic, labels[100:])
    site.drain(*change, group=successor)
    site.drain(*change, group=successor)
    assert [p["id"] for p in site.predictions(successor)] == [
        event["id"] for event in unlabelled[200:]
    ]
    assert site.model(successor).alpha == 3
    assert_same_counts(site.model(successor), replayed(events(300), "--model", "naive"))


def test_checkpoints_bound_the_log_and_the_last_few_are_kept_as_files(site):
    site.create()
    for part in range(6):
        site.send(events(50, first=50 * part)).drain("--checkpoint-dir", "kept")
    log = topics.committed_records(site.address, f"{site.group}.model-log")
    files = sorted(Path("kept").iterdir())
    assert len(log) <= 6
    assert [load(file).n_learnt for file in files] == [200, 250, 300]
    assert files[-1].read_bytes() == site.model().to_bytes()


def test_a_new_group_leaves_ignored_fields_behind_and_no_waiting_events(site):
    labels_topic, successor = (
        topics.create(site.address, topics.unique("labels")),
        f"{site.group}-2",
    )
    late, change = ["--labels-topic", labels_topic], ["--from-group", site.group, "--ignore", "ssn"]
    site.create().send(
        [{"id": 1, "ssn": "S1", "v": "x", "label": "a"}, {"id": 2, "ssn": "S2", "v": "x"}]
    ).drain(*late)
    assert "wait for labels" in streamnb(*site.worker_command(*change, group=successor)).err
    topics.send(site.address, labels_topic, [{"id": 2, "label": "a"}])
    assert "ignore is ['ssn'] here and [] there" in site.drain(*late, *change, group=successor).err
    assert site.model(successor).feature_counts == {"v": {"x": {"a": 2}}}
