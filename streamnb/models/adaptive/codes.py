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
    FOR_WEAK_CODES,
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
def thin_out(counts: Counts, terms: Array, codes: Array, cursor: Struct) -> int:
    """Drop the codes that aren't worth their time or their room. Returns how many terms remain."""
    size, n_learnt = 0, counts.state[0].n_learnt
    takes_weak_codes = uniform(n_learnt, FOR_WEAK_CODES) < tuning.CODE_SAMPLED
    for index in range(len(terms)):
        term, is_kept = terms[index], True
        code = codes[U(FIRST_FEATURE + term.feature)]
        if term.reading == CODE and is_on_probation(code):
            is_kept = takes_weak_codes or not _has_proved_weak(code)
            if term.value == ABSENT:
                is_kept &= _finds_room(counts.features[term.feature], term.key + U(n_learnt))
        if is_kept:
            if size < index:
                terms[size] = term
            size += 1
        elif term.value == ABSENT:
            cursor.new_values -= 1
            cursor.new_bytes -= term.size
    return size


@inlined
def _has_proved_weak(code: Struct) -> bool:
    is_weak = abs(code.slow_weight) < tuning.CODE_PASSES_AT
    return bool(is_weak and code.slow_squares > tuning.CODE_JUDGED_AT)


@inlined
def _finds_room(feature: Struct, seed: U) -> bool:
    """Ids, cents and Unix times would fill the vocabulary. So the more values a code has, the less
    likely it is to get another. A common value soon gets in all the same."""
    room = tuning.CODE_FREE_VALUES / max(feature.distinct, 1)
    return uniform(seed, FOR_ROOM) < room * room
