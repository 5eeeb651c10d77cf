"""Decides how far a whole number counts as a code, besides being a quantity.

Most whole numbers are only quantities, and taking them as categories too would add noise. So a
code starts on probation: only its counts give evidence, by a weight that starts at 0. It has no
corrections, joins no cross, and doesn't slow the other features' steps. Once that weight is high
enough, it is a category like any other.
"""

from streamnb.counts.index import ABSENT
from streamnb.counts.layout import Counts
from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.hashing import U
from streamnb.inputs.readings import CODE
from streamnb.jit.compiling import inlined
from streamnb.models.adaptive import tuning
from streamnb.models.adaptive.arithmetic import happens
from streamnb.models.adaptive.records import FIRST_FEATURE


@inlined
def is_on_probation(term: Struct, source: Struct) -> bool:
    return bool(term.reading == CODE and source.slow_weight <= tuning.CODE_PASSES_AT)


@inlined
def is_skipped(source: Struct, n_learnt: int) -> bool:
    """To save time, a code that has proved weak is scored for only some events. All count it."""
    is_weak = abs(source.slow_weight) < tuning.CODE_PASSES_AT
    is_judged = source.slow_squares > tuning.CODE_JUDGED_AT
    return is_weak and is_judged and not happens(tuning.CODE_SAMPLED, U(n_learnt))


@inlined
def without_surplus(counts: Counts, terms: Array, sources: Array, cursor: Struct) -> int:
    """Drop the new codes that get no room, and return how many terms are left.

    Ids, cents and Unix times would otherwise fill the vocabulary. The more values a code on
    probation has, the less likely it is to get another. A common value soon gets in all the same.
    """
    size = 0
    for index in range(len(terms)):
        term = terms[index]
        if term.value == ABSENT and is_on_probation(term, sources[FIRST_FEATURE + term.feature]):
            room = tuning.CODE_FREE_VALUES / max(counts.features[term.feature].distinct, 1)
            if not happens(room * room, term.key + U(counts.state[0].n_learnt)):
                cursor.new_values -= 1
                cursor.new_bytes -= term.size
                continue
        if size < index:
            terms[size] = term
        size += 1
    return size
