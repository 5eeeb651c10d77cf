"""What a log's reader is told: of the file, and of how its events will be used."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from streamnb import Limits, Model
from streamnb.records import declared_kind

from ..options import Options
from ..selection import Selection
from .log_format import LogFormat

log = logging.getLogger("streamnb")
# What pandas and readr call a column with no name, which is mostly a saved row number.
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)*|__index_level_\d+__|\.\.\.\d+")


@dataclass(frozen=True)
class Reading:
    """All that a reader knows about how its events will be used."""

    form: LogFormat
    options: Options
    limits: Limits
    declared_kind: Callable[[str], str | None] = lambda _name: None
    known_names: Sequence[str] = ()
    """Fields that options or the model name. A header may spell them in another letter case."""
    categorical: set[str] = field(default_factory=set)
    """Readers add each column that a file shows to be categorical, even if it holds numbers."""

    def field_names(self, header: Sequence[str], file: str) -> dict[str, int]:
        """The name and position of each column that is a field."""
        exact = {name.casefold() for name in set(self.known_names) & set(header)}
        known = {name.casefold(): name for name in self.known_names if name.casefold() not in exact}
        names: dict[str, int] = {}
        for at, cell in enumerate(header):
            name = known.get(cell.casefold(), cell)
            if name in names:
                log.warning(
                    "%s: column %d repeats the name %r, and is left out", file, at + 1, name
                )
            elif not _UNNAMED.fullmatch(name) or name in self.known_names:
                names[name] = at
            elif any(header[at:]):
                log.info("%s: column %d has no name of its own, and is left out", file, at + 1)
        return names

    def role(self, name: str) -> str | None:
        """Gives "id", "label", "ignored" or a declared kind, or None if the cells must tell."""
        options = self.options
        roles = {options.id: "id", options.label: "label", options.weight: "numeric"}
        is_used = Selection(options, self.limits.depth).keeps(name) or name in self.form.time
        return roles.get(name) or (self.declared_kind(name) if is_used else "ignored")


def reading_for(models: list[Model], options: Options, form: LogFormat) -> Reading:
    schema, features = models[0].schema, models[0].describe_features()

    def kind_of(name: str) -> str | None:
        if name in features and features[name].declared:
            return features[name].kind
        kinds = {declared_kind(model, name) for model in models}  # all get the same cells
        return kinds.pop() if len(kinds) == 1 else None

    named = [options.label, options.id, options.weight, *form.time, *options.only, *options.ignore]
    known = [name for name in (*features, *schema.declared, *named) if isinstance(name, str)]
    return Reading(form, options, schema.limits, kind_of, known)
