"""Events in JSON: one on each line, or an array of them."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from streamnb import Limits

from ..errors import StreamError
from ..records import Malformed
from .source import Lines

Numbered = tuple[Sequence[int], Sequence[Any]]
"""Line numbers, and the values that start on them."""

_BETWEEN_EVENTS = re.compile(r"[\s,]*")
_CONSOLE_FOOTER = re.compile(rb"Processed a total of \d+ messages")


def json_lines(blocks: Iterator[Lines]) -> Iterator[Numbered]:
    for first, lines in blocks:
        try:
            values: list[Any] = list(map(bytes.strip, lines))
        except TypeError:
            values = [line if type(line) is Malformed else line.strip() for line in lines]
        if type(values[-1]) is bytes and _CONSOLE_FOOTER.fullmatch(values[-1]):
            values[-1] = b""
        numbers = range(first, first + len(values))
        if all(values):
            yield numbers, values
        else:
            numbered = zip(numbers, values, strict=True)
            yield [number for number, value in numbered if value], list(filter(None, values))


def json_array(blocks: Iterator[bytes], name: str, limits: Limits) -> Iterator[Numbered]:
    """The items of an array, or objects that each span lines, a block at a time."""
    scan = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode  # only the extent matters
    texts = codecs.iterdecode(blocks, "utf-8", "surrogateescape")
    text, line, ended = next(texts), 1, False
    is_open = text.lstrip().startswith("[")
    text = text.replace("[", " ", is_open)
    while not ended:
        more = next(texts, "")
        text, ended, done = text + more, not more, 0
        numbers, values = [], []
        while (start := _BETWEEN_EVENTS.match(text, done).end()) < len(text):  # type: ignore[union-attr]
            if is_open and text[start] == "]":
                line, done, is_open = line + text.count("\n", done, start), start + 1, False
                continue
            try:
                stop = scan(text, start)[1]
            except (json.JSONDecodeError, RecursionError) as error:
                if not ended and len(text) - start <= 4 * limits.event_bytes:
                    break
                line += text.count("\n", done, start)
                cause = getattr(error, "msg", "nested too deeply")
                raise StreamError(
                    f"{name}, line {line}: no whole JSON event here: {cause}"
                ) from None
            numbers.append(line + text.count("\n", done, start))
            values.append(text[start:stop].encode("utf-8", "surrogateescape"))
            line, done = line + text.count("\n", done, stop), stop
        line, text = line + text.count("\n", done, start), text[start:]
        yield numbers, values
    if is_open:
        raise StreamError(f"{name}: the JSON array is cut short: it has no closing bracket")
