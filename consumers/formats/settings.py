"""What a log's reader is told: of the file, and of how its events will be used."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from streamnb import Limits, Model
from streamnb.records import declared_kind

from ..options import Options
from .log_format import LogFormat


class Reading(NamedTuple):
    """All that a reader knows about how its events will be used."""

    form: LogFormat
    options: Options
    limits: Limits
    declared_kind: Callable[[str], str | None] = lambda _name: None
    known_names: Sequence[str] = ()
    """Fields that options or the model name. A header may spell them in another letter case."""

    def respelled(self, header: Sequence[str]) -> list[str]:
        exact = {name.casefold() for name in set(self.known_names) & set(header)}
        known = {name.casefold(): name for name in self.known_names if name.casefold() not in exact}
        return [known.get(cell.casefold(), cell) for cell in header]


def reading_for(models: list[Model], options: Options, form: LogFormat) -> Reading:
    schema, features = models[0].schema, models[0].describe_features()
    # Cells are typed once for all the models.

    def kind_of(name: str) -> str | None:
        kinds = {declared_kind(model, name) for model in models}
        return features[name].kind if name in features else kinds.pop() if len(kinds) == 1 else None

    named = [options.label, options.id, options.weight, form.time, *options.only, *options.ignore]
    known = [name for name in (*features, *schema.declared, *named) if isinstance(name, str)]
    return Reading(form, options, schema.limits, kind_of, known)
