"""Where AdaptiveNB keeps its numbers. Everything starts at zero.

Plane 0 of the shared arrays holds plain lifetime counts, as in `NaiveBayes`, for people to read.
A number that is learnt by gradient is followed by its sum of squared gradients.
"""

from streamnb.engine.tally import TALLY_ROWS

# More slots or trials help a little, and cost time.
SLOTS, TRIALS, LARGEST_TUPLE = 10, 24, 6
CELL_BITS = 8
CELLS = 1 << CELL_BITS
SAMPLE_SIZE = 32

# Planes. The first two are in both `by_value` and `by_class`.
SLOW, FAST = 1, 2
CORRECTION, VALUE_PLANES = 3, 5
LAST, BIAS, SKETCHES = 3, 4, 6
CLASS_PLANES = SKETCHES + TRIALS * CELLS
SLOPE, FEATURE_PLANES = 3, 5

# Rows of `own` and of `work`. A term's `source` is the row of its feature or tuple, or is MUTE.
WHOLE, FIRST_SLOT = 0, 1
FIRST_TRIAL = FIRST_SLOT + SLOTS
FIRST_FEATURE = FIRST_TRIAL + TRIALS
MUTE = -1

# Columns of `own`: for the whole, for any source, then for a tuple or else a number.
FINAL_ERROR, STEADY_ERROR, OUTLIERS, MIX = range(4)
SLOW_WEIGHT, FAST_WEIGHT, REPEATS, BY_CHANCE, SEEN, _SPECIFIC = 0, 2, 4, 5, 6, 7
WORTH, AGREEMENT, AGREEMENT_SQUARED, ARITY, CUTS, MEMBERS = range(_SPECIFIC, _SPECIFIC + 6)
OFFSETS = MEMBERS + LARGEST_TUPLE
CENTRE, SCALE, EPOCH, ARRIVALS, AGE, MEAN, VARIANCE, SAMPLE = range(_SPECIFIC, _SPECIFIC + 8)
OWN_COLUMNS = SAMPLE + SAMPLE_SIZE

# Columns of `work`, which describe the event in hand: for the whole, then for a source.
# A row holds good only if its VISIT is the event's SERIAL, so nothing needs clearing.
SERIAL, N_CLASSES, N_GATHERED, N_FEATURES, N_VALUES, TOTAL, FRESH, STRETCH = range(8)
VISIT, TERM, SPEAKS, CAN_JOIN, CODE, POSITION, SLOW_GRADIENT, FAST_GRADIENT = range(8)
WORK_COLUMNS = 8

# Rows of the tally. The first seven are the parts that MIX weighs: four make STEADY, and it and
# two more make FINAL.
LINE, COUNTS, CORRECTIONS, TUPLE_CORRECTIONS, STEADY, FAST_PRIOR, LAST_PRIOR = range(
    TALLY_ROWS, TALLY_ROWS + 7
)
FAST_COUNTS, FINAL, LOG_PRIOR, SLOW_RARITY, FAST_RARITY, LIKELY = range(
    LAST_PRIOR + 1, LAST_PRIOR + 7
)
LINE_MISS, STEADY_MISS, FINAL_MISS, ALL_TALLY_ROWS = range(LIKELY + 1, LIKELY + 5)
