"""The events that the readers make of a log, before any model sees them."""

import json
from pathlib import Path

from streamnb import Limits
from streamnb_consumers import LogFormat, Options
from streamnb_consumers.formats.reading import read_logs
from streamnb_consumers.formats.settings import Reading
from streamnb_consumers.records import Malformed


def blocks_in(*paths, **kinds):
    return list(read_logs(paths, Reading(LogFormat(), Options(), Limits(), kinds.get)))


def events_in(*paths, **kinds):
    """A record that is no event is given as its fault's code."""
    values = [value for records in blocks_in(*paths, **kinds) for value in records.values]
    return [
        v.fault.code if type(v) is Malformed else json.loads(v) if type(v) is bytes else v
        for v in values
    ]


def events_of(content, **kinds):
    Path("log").write_bytes(content if isinstance(content, bytes) else content.encode())
    return events_in("log", **kinds)


def categorical_in(path):
    reading = Reading(LogFormat(), Options(), Limits())
    list(read_logs([Path(path)], reading))
    return reading.categorical
