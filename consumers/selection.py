"""Picks out an event's fields by their dotted names: one, or those that are features."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from fnmatch import translate
from functools import lru_cache
from itertools import accumulate, chain, filterfalse, repeat
from typing import Any

import msgspec

from streamnb.records import pack_event

from .options import Options

_SCALARS = {str, int, float, bool, type(None)}


class Selection:
    """Applies --only and --ignore. Naming an object names every field within it."""

    def __init__(self, options: Options, depth: int) -> None:
        self._only, self._ignore = _matcher(options.only), _matcher(options.ignore)
        self._matches = lru_cache(1 << 16)(self._match)
        self._takes_all, self._depth = not options.only, depth

    def _match(self, name: object) -> tuple[bool, bool]:
        """Whether a field is ignored, and whether it is chosen."""
        paths = list(accumulate(str(name).split(".", self._depth), "{}.{}".format))
        return any(map(self._ignore, paths)), self._takes_all or any(map(self._only, paths))

    def keeps(self, name: object) -> bool:
        ignored, chosen = self._matches(name)
        return chosen and not ignored

    def apply(self, event: dict[str, Any]) -> Any:
        return self._within(event, "", self._depth, self._takes_all)

    def apply_all(self, events: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Flat events with much the same fields are changed in place, a field at a time."""
        names, values = set[str]().union(*events), chain.from_iterable(map(dict.values, events))
        if len(names) > 2 * max(map(len, events)) or not _SCALARS.issuperset(map(type, values)):
            return list(map(self.apply, events))
        for name in filterfalse(self.keeps, names):
            pop_column(events, name)
        return events

    def _within(self, value: Any, prefix: str, depth: int, chosen: bool) -> Any:
        if not depth or not isinstance(value, dict | list):
            return value  # if it is too deep, the model refuses it
        if isinstance(value, list):
            items = (item for item in map(opened, value) if chosen or isinstance(item, dict | list))
            inner = (self._within(item, prefix, depth - 1, chosen) for item in items)
            return [item for item in inner if item not in ({}, [])]
        kept = {}
        for name, content in value.items():
            ignored, named = self._matches(f"{prefix}{name}" if prefix else name)
            if ignored:
                continue
            if type(content) not in _SCALARS and isinstance(
                content := opened(content), dict | list
            ):
                # Not even the keys of an emptied object are kept: they may be users' data.
                if rest := self._within(content, f"{prefix}{name}.", depth - 1, chosen or named):
                    kept[name] = rest
            elif chosen or named:
                kept[name] = content
        return kept


def field_of(feature: object) -> str:
    """The field that a feature comes from: `sizes[2]` is a position in the array `sizes`."""
    return re.sub(r"\[\d+\]$", "", str(feature))


def opened(value: Any) -> Any:
    """A decoder's tuple, dataclass or the like, as the list or dictionary that the model sees."""
    if type(value) not in _SCALARS and not isinstance(value, dict | list):
        with suppress(ValueError):  # the event is then refused, unless this field is left out
            plain = msgspec.msgpack.decode(pack_event({"": value}, widen=str))[""]
            return plain if isinstance(plain, dict | list) else value
    return value


def _matcher(globs: Sequence[str]) -> Callable[[str], bool]:
    pattern = re.compile("|".join(map(translate, globs)) or "(?!)")
    return lambda name: name in globs or pattern.match(name) is not None


def pop_column(events: list[dict[str, Any]], name: str) -> list[Any]:
    if isinstance(name, str) and "." in name:  # a decoder may give any key
        return [pop_field(event, name) for event in events]
    return list(map(dict.pop, events, repeat(name), repeat(None)))


def pop_field(event: dict[str, Any], name: str) -> Any:
    outer, _, inner = name.partition(".")
    if name in event or not isinstance(within := opened(event.get(outer)), dict):
        return event.pop(name, None)
    event[outer] = dict(within)
    return pop_field(event[outer], inner)
