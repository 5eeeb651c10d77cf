"""Decides how far a whole number counts as a code, besides being a quantity.

Most whole numbers are only quantities, and taking them as categories too would add noise. So a
code starts on probation: only its counts give evidence, by a weight that starts at 0. It has no
corrections, joins no cross, and doesn't slow the other features' steps.

It becomes a category like any other once that weight is high enough, or once its values prove
spiky. That second sign needs no labels, which matters where a class is rare. Each `code` here is a
CODE_SOURCE record.
"""

from streamnb.counts.index import ABSENT
from streamnb.counts.layout import Counts
from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.hashing import U
from streamnb.inputs.readings import CODE
from streamnb.jit.compiling import inlined
from streamnb.models.adaptive import tuning
from streamnb.models.adaptive.arithmetic import (
    FOR_PLACE,
    FOR_RESERVOIR,
    FOR_ROOM,
    total,
    uniform,
)
from streamnb.models.adaptive.records import FIRST_FEATURE, SAMPLE_SIZE


@inlined
def is_on_probation(code: Struct) -> bool:
    return bool(code.slow_weight <= tuning.CODE_PASSES_AT and not _is_spiky(code))


@inlined
def _is_spiky(code: Struct) -> bool:
    """A common quantity has common neighbours, as age 40 has 41. Port 443 has no such 444."""
    is_concentrated = code.equal > tuning.SPIKY_SHARE * code.compared
    return bool(
        is_concentrated and code.equal > tuning.SPIKY_RATIO * (code.adjacent + tuning.SPIKY_DOUBT)
    )


@inlined
def replaces_bin(terms: Array, index: int, codes: Array) -> bool:
    """Whether the term is a known, spiky code. Its number's bin would lump it with strangers."""
    term = terms[index]
    return (
        _follows_its_number(terms, index)
        and term.value != ABSENT
        and _is_spiky(codes[U(FIRST_FEATURE + term.feature)])
    )


@inlined
def _follows_its_number(terms: Array, index: int) -> bool:
    return bool(
        index > 0 and terms[index].reading == CODE and terms[index - 1].cell == terms[index].cell
    )


@inlined
def follow(terms: Array, codes: Array, n_learnt: int) -> None:
    """Compare each code with one from a reservoir sample of its past values."""
    place, luck = int(uniform(n_learnt, FOR_PLACE) * SAMPLE_SIZE), uniform(n_learnt, FOR_RESERVOIR)
    for index in range(len(terms)):
        # Zero is a spike in many a quantity, where it means "none". It also marks an empty place.
        if _follows_its_number(terms, index) and terms[index - 1].amount != 0:
            code, number = codes[U(FIRST_FEATURE + terms[index].feature)], terms[index - 1].amount
            code.compared += 1
            code.equal += number == code.sample[place]
            code.adjacent += abs(number - code.sample[place]) == 1
            if luck * code.compared < SAMPLE_SIZE:
                code.sample[place] = number


@inlined
def is_weak(code: Struct, feature: Struct, minority: float) -> bool:
    """Whether a code has had a fair trial and earned no weight. Where a class is rare, that takes
    long: its values' counts say little until each has had a few of the `minority`."""
    is_fair = minority > tuning.MINORITY_PER_VALUE * min(feature.distinct, tuning.MOST_AWAITED)
    is_judged = is_fair and code.slow_squares > tuning.CODE_JUDGED_AT
    return bool(is_judged and abs(code.slow_weight) < tuning.CODE_PASSES_AT)


@inlined
def outside_largest_class(counts: Array, n_classes: int) -> float:
    largest = 0.0
    for label in range(n_classes):
        largest = max(largest, counts[label])
    return total(counts, n_classes) - largest


@inlined
def thin_out(counts: Counts, terms: Array, codes: Array, cursor: Struct) -> int:
    """Drop the new codes that get no room, and return how many terms remain.

    Ids, cents and Unix times would fill the vocabulary. So the more values a code on probation has,
    the less likely it is to get another. A common value soon gets in all the same.
    """
    size, n_learnt = 0, U(counts.state[0].n_learnt)
    for index in range(len(terms)):
        term = terms[index]
        is_new_code = term.value == ABSENT and term.reading == CODE
        if is_new_code and is_on_probation(codes[U(FIRST_FEATURE + term.feature)]):
            room = tuning.CODE_FREE_VALUES / max(counts.features[term.feature].distinct, 1)
            if uniform(term.key + n_learnt, FOR_ROOM) >= room * room:
                cursor.new_values -= 1
                cursor.new_bytes -= term.size
                continue
        if size < index:
            terms[size] = term
        size += 1
    return size
