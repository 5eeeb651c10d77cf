"""Events in JSON: one on each line, or a stream of them in any layout."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import compress
from typing import Any

from ..errors import StreamError
from ..records import Malformed
from .settings import Reading
from .source import Lines, Numbered

_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")
_UP_TO_ARRAY = r"(?s)\s*\{.{,4000}?%s\s*:\s*\["
_LEFTOVER = '{"streamnb.leftover": []'
_CONSOLE_FOOTER = re.compile(rb"Processed a total of \d+ messages")
_scan = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode  # only the extent matters


def json_lines(blocks: Iterator[Lines]) -> Iterator[Numbered]:
    for first, lines in blocks:
        try:
            values: list[Any] = list(map(bytes.strip, lines))
        except TypeError:
            values = [line if type(line) is Malformed else line.strip() for line in lines]
        if type(values[-1]) is bytes and _CONSOLE_FOOTER.fullmatch(values[-1]):
            values[-1] = b""
        numbers = range(first, first + len(values))
        yield numbers if all(values) else [*compress(numbers, values)], [*filter(None, values)]


def is_json_stream(head: str, sample: list[bytes], event: str | None) -> bool:
    """Whether a log is an array, or objects that don't each have a line to themselves."""
    rests = [_after_value(line.decode(errors="replace")) for line in sample]
    if re.match(r'\s*(\[\s*[{\]]|\{\s*\n\s*"|\{.*\[\s*\n\s*\{)', head) or _wrapper(head, event):
        return rests[0] is None or len(sample) == 1
    n_shared = sum(bool(rest and rest[0] in ",{") for rest in rests)
    return head.lstrip().startswith("{") and 2 * n_shared > len(sample)


def array_field(head: str) -> str | None:
    """The first field with an array of objects, in a log that seems to be one object."""
    found = re.match(_UP_TO_ARRAY % r'"(\w+)"' + r"\s*\{", head)
    return found[1] if found and _wrapper(head, found[1]) else None


def _after_value(text: str) -> str | None:
    """What follows the JSON value that `text` starts with, or None if it starts with none."""
    try:
        return text.lstrip()[_scan(text.lstrip())[1] :].strip()
    except (ValueError, RecursionError):
        return None


def _wrapper(head: str, event: str | None) -> str:
    """The start of a log that is one object, up to the array in its field `event`."""
    found = event and re.match(_UP_TO_ARRAY % re.escape(json.dumps(event)), head)
    return (
        found[0] if found and _after_value(found[0] + "]}") == "" and not _after_value(head) else ""
    )


def json_stream(blocks: Iterator[bytes], name: str, reading: Reading) -> Iterator[Numbered]:
    """The items of arrays, and objects that follow one another, a block at a time."""
    texts = codecs.iterdecode(blocks, "utf-8", "surrogateescape")
    text, ended = next(texts), False
    # An envelope that fills a file may be of any size, so each of its events gets a small one.
    wrapper = _wrapper(text, reading.options.event)
    opening, closing = (f"{{{json.dumps(reading.options.event)}:", "}") if wrapper else ("", "")
    text, line, is_open = text[len(wrapper) :], 1 + wrapper.count("\n"), bool(wrapper)
    while not ended:
        more = next(texts, "")
        text, ended, done = text + more, not more, 0
        numbers, values = [], []
        while True:
            start = _BETWEEN_VALUES.match(text, done).end()  # type: ignore[union-attr]
            line += text.count("\n", done, start)
            if text.startswith("]" if is_open else "[", start):
                done, is_open = start + 1, not is_open
                if closing:  # the large envelope's other fields are passed over, as one object
                    text, done, opening, closing = _LEFTOVER + text[done:], 0, "", ""
                continue
            try:
                done = _scan(text, start)[1]
            except (json.JSONDecodeError, RecursionError) as error:
                if len(text) - start <= (0 if ended else 4 * reading.limits.event_bytes):
                    break
                cause = f"no whole JSON event here: {getattr(error, 'msg', 'nested too deeply')}"
                raise StreamError(f"{name}, line {line}: {cause}") from None
            if not text.startswith(_LEFTOVER, start):
                numbers.append(line)
                value = f"{opening}{text[start:done]}{closing}"
                values.append(value.encode("utf-8", "surrogateescape"))
            line += text.count("\n", start, done)
        text = text[start:]
        yield numbers, values
    if is_open:
        raise StreamError(f"{name}: the JSON array is cut short: it has no closing bracket")
