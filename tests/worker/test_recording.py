import time
from pathlib import Path

from tests.support import topics
from tests.support.commands import read_lines, streamnb, succeed, write_lines
from tests.support.streams import events


def record(site, topic, *bounds, name="log.jsonl"):
    succeed("record", *site.connection, "--topic", topic, "-o", name, *bounds)
    return name


def test_recording_and_producing_loses_nothing_and_joins_no_group(site):
    now, copy = int(time.time() * 1000), topics.unique("copy")
    site.create(2).send(events(20), timestamp_ms=now - 9)
    site.send(
        [b"\xff\xfe", None, b"", b"line\nbreak"],
        headers=[("h", b"\x80"), ("h", b"twice")],
        timestamp_ms=now,
    )
    with topics.admin(site.address) as admin:
        groups = {group["group_id"] for group in admin.list_groups()}
        succeed(
            "produce",
            record(site, site.topic, name="log.gz"),
            *site.connection,
            "--topic",
            copy,
            "--partitions",
            2,
        )
        assert {group["group_id"] for group in admin.list_groups()} <= groups
    original, copied = (
        sorted(
            (r.partition, r.offset, r.timestamp, r.key, r.value, r.headers)
            for r in topics.committed_records(site.address, topic)
        )
        for topic in (site.topic, copy)
    )
    assert (len(copied), copied) == (24, original)


def test_records_between_offsets_or_times(site):
    start = (int(time.time()) - 100) * 1000
    site.create()
    for second in (0, 1, 2, 3, 1):
        site.send(events(2), timestamp_ms=start + 1000 * second)

    def offsets(*bounds):
        return [line["offset"] for line in read_lines(record(site, site.topic, *bounds))]

    assert offsets("--from-offset", 3, "--to-offset", 6) == [3, 4, 5]
    assert offsets("--since", start + 1000, "--until", start // 1000 + 3) == [2, 3, 4, 5, 8, 9]
    assert offsets("--since", "2100-01-01") == offsets("--from-offset", 99) == []


def test_live_predictions_verify_against_the_recording_until_alpha_changes(site):
    site.create().send([*events(200), b"junk", None, *events(200, first=200)]).drain()
    log, live = (
        record(site, site.topic),
        record(site, f"{site.group}.predictions", name="live.jsonl"),
    )
    succeed("replay", log, "--expect", live)
    assert streamnb("replay", log, "--expect", live, "--alpha", 0.5).code == 1


def test_rejects_are_retried_by_recording_and_producing_them(site):
    site.create().send([{"id": 1, "v": [1, 2, 3], "label": "a"}]).drain("--limit", "fields=2")
    succeed(
        "produce", record(site, f"{site.group}.rejects"), *site.connection, "--topic", site.topic
    )
    site.drain("--from-group", site.group, "--limit", "fields=9", group=f"{site.group}-2")
    assert [(p["id"], p["offset"]) for p in site.predictions(f"{site.group}-2")] == [(1, 1)]


def test_produce_keeps_a_rate_or_the_recorded_pace(site, monkeypatch):
    class Clock:
        now = 1.0
        time = staticmethod(time.time)

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr("streamnb_consumers.tools.producing.time", clock := Clock())
    write_lines(
        "log.jsonl",
        [
            {"topic": "t", "partition": 0, "offset": i, "ts": 5000 * i + 1, "payload": "{}"}
            for i in range(5)
        ],
    )
    succeed("produce", "log.jsonl", *site.connection, "--topic", site.topic, "--keep-pace")
    assert clock.now == 21
    succeed("produce", "log.jsonl", *site.connection, "--topic", site.topic, "--rate", 2)
    assert clock.now == 23
    assert len(topics.committed_records(site.address, site.topic)) == 10


def test_the_worker_takes_a_decoder(site, monkeypatch):
    Path("sizes.py").write_text("def decode(raw):\n    return {'size': int(raw), 'label': 'a'}\n")
    monkeypatch.syspath_prepend(".")
    site.create().send([b"1", b"x", b"2"]).drain("--decoder", "sizes:decode")
    assert site.model().feature_moments["size"]["a"].mean == 1.5
    assert (
        b"decoder raised ValueError"
        in dict(site.rejects()[0].headers)["__connect.errors.exception.message"]
    )
    assert "decoder is None here and 'sizes:decode' there" in site.refusal()
