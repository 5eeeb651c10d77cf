import json

from tests.support import topics
from tests.support.commands import predictions_of, succeed, write_lines
from tests.support.streams import events


def test_each_event_of_an_array_is_predicted_exactly_once_across_a_crash(site):
    stream = list(events(600))
    envelopes = [{"Records": stream[at : at + 3]} for at in range(0, 600, 3)]
    site.create().send([*envelopes[:100], {"Records": [7]}])
    worker = site.start("--event", "Records")
    site.await_predictions(300)
    site.send(envelopes[100:])
    worker.kill()
    site.drain("--event", "Records")

    found, bare = site.predictions(), predictions_of(write_lines("bare.jsonl", stream))
    assert [(p["id"], p["proba"]) for p in found] == [(p["id"], p["proba"]) for p in bare]
    assert [p["offset"] for p in found[:4]] == [0, 0, 0, 1]
    assert [json.loads(reject.value) for reject in site.rejects()] == [{"Records": 7}]
    assert site.model().n_learnt == bare[-1]["n_learnt"] + ("label" in stream[-1])
    assert "event is None here and 'Records' there" in site.refusal()


def test_produce_keeps_the_envelope_and_keys_by_the_id_inside(site):
    envelope = {"value": json.dumps({"id": 7})}
    log = write_lines("log.jsonl", [envelope])
    succeed("produce", log, *site.connection, "--topic", site.topic, "--event", "value")
    [record] = topics.committed_records(site.address, site.topic)
    assert (record.key, json.loads(record.value)) == (b"7", envelope)
