"""The calls that every model offers."""

import dataclasses
import inspect
import math
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from river import base

from streamnb.counts import views
from streamnb.counts.fields import Schema
from streamnb.counts.rebasing import rebased
from streamnb.counts.store import Store
from streamnb.counts.telling import telling_values
from streamnb.engine import explanations, tables
from streamnb.engine.engine import Engine
from streamnb.engine.loop import JOINT, NOTHING, PROBABILITIES
from streamnb.engine.run import Answers, Job
from streamnb.engine.spec import ModelSpec
from streamnb.errors import Fault, InputError, MergeError, quote
from streamnb.inputs.batch import UNLABELLED, Batch
from streamnb.inputs.labels import Labels, checked_label, checked_weights
from streamnb.inputs.packing import PACKING_ERRORS, as_list, pack_event, pack_spelt, spell_times
from streamnb.inputs.readings import KINDS
from streamnb.inputs.tables import Table
from streamnb.inputs.unpacking import ZonedTimeError
from streamnb.limits import LARGEST_MAGNITUDE, Limits
from streamnb.persistence import model_file
from streamnb.persistence.files import replacing
from streamnb.persistence.snapshots import EVICTED, Snapshot, restore, snapshot

Event = Mapping[Any, Any]
Label = Any
MODELS: dict[str, type["Model"]] = {}
"""Each class that has a `short_name` of its own, by that name."""


class Model(base.Classifier):
    """A classifier on shared counts. A refused call changes nothing, and threads may share one."""

    short_name: ClassVar[str]
    """Its name in model files and on the command line."""
    spec: ClassVar[ModelSpec]
    kinds: ClassVar[tuple[str, ...]] = KINDS
    """The kinds of feature that the model takes. If only one, every feature is of that kind."""
    flattens: ClassVar[bool] = True
    """When false, a tuple or dictionary in an event is one value."""
    confidence: float | None = None
    """How likely a prediction must be for an unlabelled event to be learnt. None is never."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "short_name" in vars(cls):
            MODELS[cls.short_name] = cls

    def _start(
        self,
        features: Mapping[Any, str] | None,
        half_life: float | None,
        limits: Limits | None,
        **settings: Any,
    ) -> None:
        """End `__init__` with this. Hooks find the `settings` in `Store.settings`."""
        self.features = None if features is None else dict(features)
        self.half_life, self.limits = half_life, limits
        for name, kind in (features or {}).items():
            check_choice(f"the kind of {quote(name)} in {self}", kind, self.kinds)
        if half_life is not None:
            settings["decay_rate"] = math.log(2) / check_range("half_life", half_life, lowest=1e-3)
        limits = self._adjusted_limits(limits or Limits())
        settings |= {"magnitude": limits.magnitude, "max_values": limits.values or 0}
        fixed = "numeric" if settings.get("pooled") else self.kinds[0]  # a token's value is a count
        fixed_kind = KINDS.index(fixed) if len(self.kinds) == 1 else None
        defaults = self._adjusted_limits(Limits())
        evicts = [n for n in ("classes", "features") if getattr(limits, n) == getattr(defaults, n)]
        schema = Schema(self.features or {}, fixed_kind, limits, evicts)
        settings |= {"fixed_kind": -1 if fixed_kind is None else fixed_kind}
        settings |= {"max_features": defaults.features}
        # A limit that the user has set counts fields, and a field may have several features.
        settings |= {"min_features": 2 if "features" in evicts else 4 * limits.features}
        self.engine = Engine(self.spec, settings, schema, self.flattens)

    def _adjusted_limits(self, limits: Limits) -> Limits:
        """A model that needs more memory for each feature lowers the defaults here."""
        return limits

    def learn_one(self, x: Event, y: Label, w: float = 1.0) -> None:
        """Learn that event `x` has label `y`, as if it came `w` times."""
        engine = self.engine
        with engine.lock:
            try:
                packed = engine.pack(x)  # first, since it may run the caller's code
                if engine.one(packed, engine.store.class_index[y], float(+w)) >= 0:
                    return
            except (KeyError, ValueError, ArithmeticError, *PACKING_ERRORS):
                pass
            batch, label = self._batch_of(x), checked_label(y, self.confidence is not None)
            batch.rows["weight"] = checked_weights(w, 1)
            self.run(batch, Job(_refuse, NOTHING), Labels.of([label]))

    def predict_proba_one(self, x: Event, **kwargs: Any) -> dict[Label, float]:
        """Each class's probability. Empty until a label has been learnt."""
        engine = self.engine
        with engine.lock:
            try:
                packed = engine.pack(x)
                n_classes = engine.one(packed, UNLABELLED, 1.0)
            except PACKING_ERRORS:
                n_classes = -1
            if n_classes == 2:  # the usual case, in a third of the time
                (first, second), answer = engine.store.class_index, engine.answer
                return {first: answer[0], second: answer[1]}
            if n_classes < 0:
                return self._answer_one(x, PROBABILITIES)
            return dict(zip(engine.store.class_index, engine.answer))  # noqa: B905

    def predict_one(self, x: Event, **kwargs: Any) -> Label:
        """The likeliest class, or None until a label has been learnt. Ties go to the lowest."""
        with self.engine.lock:
            probabilities = self.predict_proba_one(x)
            return max(self.engine.store.ranked, key=probabilities.__getitem__, default=None)

    def joint_log_likelihood(self, x: Event) -> dict[Label, float]:
        """log P(x, class) for each class."""
        with self.engine.lock:
            return self._answer_one(x, JOINT)

    def explain_one(self, x: Event) -> dict[Hashable, float]:
        """Shares of the log-odds of the predicted class against the next best, largest first.

        There is one for each feature, one for each token as "field:token", and one for "(prior)".
        """
        with self.engine.lock:
            predicted, batch = self.predict_one(x), self._batch_of(x)
            self.run(batch, Job(_refuse, explain=True, favoured=predicted))
            decisions = np.array([self.engine.store.class_index.get(predicted, UNLABELLED)])
            return dict(explanations.shares(self.engine, batch, decisions)).get(0, {})

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn every row, or none if one is refused. `w` is one weight, or one for each row."""
        tables.learn(self.engine, Table(X), y, w, NOTHING, self.confidence)

    def predict_proba_many(self, X: Any) -> Any:
        """A column of probabilities for each of `classes_`, in the kind of table that `X` is."""
        table = Table(X)
        return table.by_class(*tables.predict(self.engine, table, PROBABILITIES))

    def predict_many(self, X: Any) -> Any:
        table = Table(X)
        probabilities, classes = tables.predict(self.engine, table, PROBABILITIES)
        if not classes:
            return table.labels(np.zeros(len(probabilities), np.intp), [None])
        return table.labels(probabilities.argmax(axis=1), classes)

    def joint_log_likelihood_many(self, X: Any) -> Any:
        table = Table(X)
        return table.by_class(*tables.predict(self.engine, table, JOINT))

    def predict_learn_many(self, X: Any, y: Any, w: Any = 1.0) -> Any:
        """Each row's probabilities from just before it was learnt; 0 for a class not yet met."""
        table = Table(X)
        return table.by_class(
            *tables.learn(self.engine, table, y, w, PROBABILITIES, self.confidence)
        )

    def merge(self, other: "Model") -> None:
        """Add what `other` has learnt, as if this model had learnt its events too."""
        _check_mergeable(self, other)
        with other.engine.lock:
            theirs = other.engine.store.draft()
        with self.engine.lock:
            self.engine.merge(theirs)

    def run(self, batch: Batch, job: Job, labels: Labels | None = None) -> Answers:
        """The call beneath all the others, for code that makes its own batches."""
        with self.engine.lock:
            return self.engine.process(batch, job, labels, self.confidence if labels else None)

    @property
    def classes_(self) -> list[Label]:
        """The classes, in sorted order."""
        return list(self.engine.store.ranked)

    @property
    def n_learnt(self) -> int:
        """How many labelled events the model has learnt."""
        return int(self.engine.store.state["n_learnt"])

    @property
    def schema(self) -> Schema:
        """The declared kinds, and the limits in force."""
        return self.engine.schema

    @property
    def size(self) -> views.Size:
        return views.size(self.engine.store)

    @property
    def evictions(self) -> dict[str, int]:
        """How many "classes", "features" and "values" the model has forgotten to stay in bounds."""
        return {what: int(self.engine.store.state[f"evicted_{what}"]) for what in EVICTED}

    @property
    def class_counts(self) -> Mapping[Label, float]:
        store = self.engine.store
        return views.by_class(store, store.counts.by_class[0])

    @property
    def feature_counts(self) -> Mapping[Any, Any]:
        """`[feature][value][class]`; in the three models of token counts, `[token][class]`."""
        return self._view("counts", views.value_counts)

    @property
    def feature_moments(self) -> Mapping[Any, Mapping[Label, views.Moments]]:
        """`[feature][class]` is the weight, mean and population variance of a numeric feature."""
        return self._view("moments", views.moments)

    def describe_features(self) -> dict[Hashable, views.Feature]:
        with self.engine.lock:
            return views.features(self.engine.store)

    def telling_values(self) -> dict[str, list[str]]:
        """For each class, as text, the few values and numbers that most set it apart."""
        with self.engine.lock:
            return telling_values(self.engine.store)

    def p_class(self, c: Label) -> float:
        """The share of the learnt weight that class `c` has."""
        return self.class_counts[c] / sum(self.class_counts.values())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, atomically and durably. `streamnb.load` reads it."""
        data = self.to_bytes()
        with replacing(path) as file:
            file.write(data)

    def to_bytes(self) -> bytes:
        """What `save` writes."""
        return model_file.seal(self.recipe(), self._snapshot())

    def recipe(self) -> dict[str, Any]:
        """The model's name and parameters as plain data, from which a new one can be built."""
        # A user's subclass may take other parameters, and is saved as the model that it extends.
        kind = next(kind for kind in type(self).__mro__ if "short_name" in vars(kind))
        plain: dict[str, Any] = {"model": self.short_name}
        for name in inspect.signature(kind).parameters:
            value = getattr(self, name)
            if name == "limits":
                value = dataclasses.asdict(self.schema.limits)
            elif name == "features":
                value = list(map(list, (value or {}).items()))
            plain[name] = value.item() if isinstance(value, np.generic) else value
        return plain

    def _view(self, name: str, view: Callable[[Store], Mapping[Any, Any]]) -> Mapping[Any, Any]:
        with self.engine.lock:
            return self.engine.store.cached(name, lambda: view(self.engine.store))

    def _snapshot(self) -> Snapshot:
        with self.engine.lock:
            return snapshot(self.engine.store)

    def _restore(self, learnt: Snapshot) -> None:
        """The one way into a new model for counts from elsewhere. Raises ValueError."""
        store = self.engine.store.blank()
        restore(store, learnt, self.schema, self.engine.spec.check)
        self.engine.replace(store)

    def _inherit(self, old: "Model", keeps: Callable[[Hashable], bool]) -> None:
        """Take over the counts of a model that may have other parameters."""
        if (was := old.recipe()["model"]) != (now := self.recipe()["model"]):
            raise ValueError(f"the counts of {was} mean nothing to {now}")
        with old.engine.lock:
            store = rebased(old.engine.store, self.schema, keeps)
        self._restore(snapshot(store))
        self.engine.spec.recount(self.engine.store)

    def _batch_of(self, x: Event) -> Batch:
        try:
            return self.engine.read(as_list([pack_event(x)]), 1)
        except ZonedTimeError:
            self.engine.pack = pack_spelt
            return self.engine.read(as_list([pack_event(spell_times(x))]), 1)

    def _answer_one(self, x: Event, wanted: int) -> dict[Label, float]:
        answers = self.run(self._batch_of(x), Job(_refuse, wanted))
        return dict(zip(answers.classes, answers.values[0].tolist(), strict=True))

    def __setattr__(self, name: str, value: object) -> None:
        if name in self.__dict__ and name in self._get_params():
            raise AttributeError(
                f"{name} is fixed once a model is made: use clone({{{name!r}: ...}})"
            )
        super().__setattr__(name, value)

    def __getstate__(self) -> Any:
        return self.parameters(), self._snapshot()

    def __setstate__(self, state: Any) -> None:
        parameters, learnt = state
        self.__init__(**parameters)  # type: ignore[misc]
        self._restore(learnt)

    def parameters(self) -> dict[str, Any]:
        """The arguments that the model was made with."""
        return {name: getattr(self, name) for name in self._get_params()}

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """A new model, with what this one has learnt if `include_attributes`.

        A feature that the new parameters declare as another kind then starts afresh. Counts that
        don't fit the new limits raise ValueError.
        """
        clone = super().clone(new_params)
        if include_attributes and clone.recipe() == self.recipe():
            clone._restore(self._snapshot())
        elif include_attributes:
            clone._inherit(self, keeps=lambda _name: True)
        return clone

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _raw_memory_usage(self) -> int:
        return self.size.bytes


def check_range(
    name: str, value: Any, lowest: float = 0, highest: float = LARGEST_MAGNITUDE
) -> float:
    value = value.item() if isinstance(value, np.number) else value
    if not (isinstance(value, int | float) and lowest <= value <= highest):
        raise ValueError(
            f"{name} must be a number from {lowest:g} to {highest:g}, got {quote(value)}"
        )
    return float(value)


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, got {quote(value)}")


def _check_mergeable(model: Model, other: object) -> None:
    if not isinstance(other, Model):
        raise MergeError(f"can't merge a {type(other).__name__}: it is not a streamnb model")
    ours, theirs = (m.recipe() | {"features": dict(m.schema.declared)} for m in (model, other))
    for name in ours:
        if ours[name] != theirs.get(name) and name not in ("limits", "self_train"):
            difference = f"{ours[name]!r} in one model and {theirs.get(name)!r} in the other"
            raise MergeError(f"can't merge: {name} is {difference}")
    if model.engine.spec.merge is None or ours["half_life"] is not None:
        cause = "a half_life" if ours.get("half_life") else "learnt weights"
        raise MergeError(
            f"can't merge models with {cause}: what they hold depends on the order of events"
        )


def _refuse(row: int, fault: Fault) -> NoReturn:
    raise InputError(str(fault))
