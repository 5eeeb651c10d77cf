"""Which of an event's fields are features, by --only and --ignore."""

import re
from collections.abc import Callable, Sequence
from fnmatch import translate
from functools import lru_cache
from itertools import accumulate
from typing import Any

from .options import Options


class Selection:
    """Naming an object names all within it."""

    def __init__(self, options: Options, depth: int) -> None:
        only, ignore = _matcher(options.only), _matcher(options.ignore)
        self._verdict = lru_cache(1 << 16)(lambda name: (ignore(str(name)), only(str(name))))
        self._takes_all, self._depth = not options.only, depth

    def keeps(self, name: object) -> bool:
        paths = accumulate(str(name).split("."), "{}.{}".format)
        ignored, named = zip(*map(self._verdict, paths), strict=True)
        return not any(ignored) and (self._takes_all or any(named))

    def apply(self, event: dict[str, Any]) -> Any:
        return self._within(event, "", self._depth, self._takes_all)

    def _within(self, value: Any, prefix: str, depth: int, chosen: bool) -> Any:
        if not depth or not isinstance(value, dict | list):
            return value  # if it is too deep, the model refuses it
        if isinstance(value, list):
            items = (item for item in value if chosen or isinstance(item, dict | list))
            inner = (self._within(item, prefix, depth - 1, chosen) for item in items)
            return [item for item in inner if item not in ({}, [])]
        kept = {}
        for name, content in value.items():
            ignored, named = self._verdict(f"{prefix}{name}" if prefix else name)
            if ignored:
                continue
            if type(content) is dict or type(content) is list:
                # Not even the keys of an emptied object are kept: they may be users' data.
                if rest := self._within(content, f"{prefix}{name}.", depth - 1, chosen or named):
                    kept[name] = rest
            elif chosen or named:
                kept[name] = content
        return kept


def _matcher(globs: Sequence[str]) -> Callable[[str], bool]:
    pattern = re.compile("|".join(map(translate, globs)) or "(?!)")
    return lambda name: name in globs or pattern.match(name) is not None
