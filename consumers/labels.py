"""A column of labels, in which each distinct label is spelled, checked and looked up once."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from streamnb.batches.layout import Array
from streamnb.batches.tables import numbered


class Labels(NamedTuple):
    codes: Array
    """Each row's index into `names`."""
    names: list[Any]
    """Distinct. None stands for no label."""

    @classmethod
    def of(cls, labels: Sequence[Hashable]) -> Self:
        return cls(*numbered(labels))

    def each(self) -> list[Any]:
        return list(map(self.names.__getitem__, self.codes.tolist()))

    def taken(self, rows: Any) -> Self:
        return self._replace(codes=self.codes[rows])

    def present(self) -> Array:
        """Whether each row has a label."""
        return np.array([name is not None for name in self.names], np.bool_)[self.codes]

    def renamed(self, names: Sequence[Hashable], first: Sequence[Hashable] = ()) -> Self:
        """With a new name for each old one. Equal names join, and `first` take the first codes."""
        codes, distinct = numbered(names, first)
        return type(self)(codes[self.codes], distinct)
