"""Finds the events that a model would refuse in their turn, before they start to wait."""

from collections.abc import Sequence

from streamnb.records import (
    Fault,
    Labels,
    Learner,
    Rows,
)

from .decoding import NO_FIELDS, Events
from .join_buffer import Plan


class Screen:
    """A field's first learnt value settles its kind, and may come earlier in the same batch.

    Use it within `Engine.provisionally`, since it adds the fields that the plan is to teach.
    """

    def __init__(
        self, learner: Learner, fields: Sequence[bytes], events: Events, plan: Plan
    ) -> None:
        self._runner, self._fields, self._events, self._plan = learner, fields, events, plan
        self._n_admitted, self._has_taught = 0, False
        learner.validate(
            Rows([NO_FIELDS] * len(fields), events.labels, events.weights), events.refuse
        )
        self.doubtful = learner.validate(
            Rows(fields, Labels.of([None] * len(fields))), events.refuse
        )
        """The events with something other than a number in a field that has no kind yet."""

    def refuses(self, index: int) -> bool:
        """Whether a doubtful event is refused, once what is planned so far has been learnt."""
        plan, start = self._plan, self._n_admitted
        entries, labels = plan.entries[start:], plan.labels[start:]
        self._n_admitted, self._has_taught = len(plan.labels), self._has_taught or any(labels)
        if not self._has_taught:
            return False

        def refuse(row: int, reason: Fault) -> None:
            if row == len(entries):
                self._events.refuse(index, reason)

        fields = [*(entry.fields for entry in entries), self._fields[index]]
        weights = [*(entry.weight for entry in entries), 1.0]
        rows = Rows(fields, Labels.of([*labels, None]), weights)
        self._runner.validate(rows, refuse, lenient=True)
        return index in self._events.refused
