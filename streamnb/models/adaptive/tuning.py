"""The one setting that serves every stream."""

# Half-lives, in labelled events.
SLOW_HALF_LIFE = 10_000  # 4,000 to 30,000 score alike; less is noisy on rare classes
FAST_HALF_LIFE = 16  # 8 and 32 score alike
LAST_HALF_LIFE = 2  # for classes that come in runs

KEEP = 1 - 1 / SLOW_HALF_LIFE
"""What a running sum keeps at each step. Squared gradients decay so that no rate reaches zero."""
PSEUDO_COUNTS = 2.0
"""Added to each value, shared out by the prior so that they favour no class."""

# AdaGrad rates. Those of features and values are divided by the root of how many an event has,
# which keeps the whole step steady as events widen.
SLOW_RATE = 0.25
FAST_RATE = 0.15
CORRECTION_RATE = 0.35
SLOPE_RATE = 1.0
BIAS_RATE = 0.2
STEADY_MIX_RATE = 0.1
FOREST_MIX_RATE = 0.3
FINAL_MIX_RATE = 0.05
# Squared gradients to start from, so that a first small gradient doesn't take a full step.
FLOOR = 4.0
WEIGHT_FLOOR = 16.0  # evidence is larger than a residual

EASY, LEAST_CHANCE = 0.1, 0.125
"""An event whose residual is below EASY steps its values' weights with a chance in proportion."""
UNSAMPLED = 256
"""The first events all take that step."""

STARTING_MIX = (0.5, 1.0, 1.0, 0.5, 0.0, 0.0, 0.0, 0.25)
"""A `Mix` before learning. Parts that suit only some streams start low."""

LABEL_NOISE = 0.3
"""The linear term discounts a label that it finds less likely than this share of pure chance."""
OUTLIER_MEMORY = 32
DRIFT_ALARM = 4.0
"""Once one label in this many is an outlier, that is drift, and none is discounted."""

DOUBT = 2.7
"""Recent evidence counts fully while no changed value is this much stickier than chance."""
TRUST_POWER = 2
"""How sharply a stale prediction is softened, on a stream that rewards recent evidence."""

# Numbers. The odd constants keep whole numbers off the edges, so that units don't matter.
SQUEEZE = 0.4817
BINS_PER_UNIT = 2.0  # 1.5 to 6 score alike
WIDENED, NARROWED, MOVED = 3.1, 9.1, 6.1
"""The changes of scale, and of centre in scales, at which a feature gets new bins."""
SAMPLE_EVERY, REVIEW_EVERY = 16, 256
MOMENT_MEMORY = 1000.0
MOST_SCALES, MOST_DEVIATIONS = 6.0, 4.0
"""Where the linear term clips a number, before and after standardising, against outliers."""
LEAST_VARIANCE = 0.01

# Whole numbers as codes.
CODE_PASSES_AT = 0.2
"""The slow weight above which a code is off probation."""
CODE_JUDGED_AT = 30.0
"""The squared gradients after which a low weight is taken to be right."""
MINORITY_PER_VALUE, MOST_AWAITED = 10, 100
"""Nor is a code judged before this many events outside the largest class have come for each of its
values, of which at most MOST_AWAITED count."""
CODE_SAMPLED = 0.125
"""To save time, a code that was judged weak is scored for only this share of events."""
SPIKY_SHARE, SPIKY_RATIO, SPIKY_DOUBT = 0.02, 1.5, 8
"""A code is spiky if this share of its pairs are equal, and this many times as many as differ by
one. A smooth quantity has half as many. The doubt is added to those, against early luck."""
CODE_FREE_VALUES = 1024
"""The values that a code on probation may have before it must earn room for more."""

# The forest.
REGROW, LONGEST_PAUSE = 4, 1024
"""A tree is replaced once the stream has grown by one part in REGROW, or by LONGEST_PAUSE."""
WINDOW_ROUTINE, WINDOW_SURPRISE = 0.125, 3.0
"""A full window takes an event with the chance ROUTINE + SURPRISE * (1 - P(its label))."""
IDLE_AFTER = 256
"""A feature that is missing from this many of the window's newest events may lose its column."""
SMALLEST_TREE = 0.125
"""A tree's share of NODES is the forest's weight, from this to 1: time goes where it pays."""
REFINEMENTS = 4
"""Further random tests of the feature whose first test was best."""
SPLIT_SAMPLE, LEAST_SPLIT_SAMPLE = 96, 8
"""A test is judged on this many events, shared among the classes, but at least so many a class."""
BETWEEN = 0.5183
"""Where a threshold lies between two numbers: off whole numbers, so that units don't matter."""
INHERITED = 0.15
"""The counts that a node starts with, shared out as its parent's are."""
LEAF_KEEP = 0.97
"""What a leaf keeps of its counts at each visit, so that an old tree follows drift."""
LEAST_LIFT = 0.03
"""Added to P(class | leaf) / P(class), so that no one tree can rule a class out."""

# Feature crosses.
ROUND = 257
"""Labelled events that a trial lasts. Trials are drawn from the features of a round's last event,
so this is prime: kinds of event that take turns all get to be last."""
FIRST_ROUND = 32
TRIAL_ROUTINE, TRIAL_SURPRISE = 0.125, 0.5
"""Trials see an event with the chance ROUTINE + SURPRISE * (1 - P(its label)) / the usual error."""
PROMOTE_ABOVE = 2.0
"""The z-score that wins a slot. At 3, too little is found."""
ALSO_ABOVE = 3.0
"""The z-score that wins a slot for a trial that isn't the round's best. It is seldom chance."""
GAIN_KEPT = 0.8
"""How much of a cross's gain outlasts a round."""
PAIR_CUTS, CUTS_FALL = 1.8, 0.6
"""Cuts per unit of a number in a pair. Larger crosses cut less, so that their cells still fill."""
FINER = 2.0
"""Half of the pairs cut this much finer, for boundaries that curve tightly."""
TRIAL_SIZES = (3, 2, 4, 2, 5, 2, 6, 2)
"""The members that trials ask for, in turn."""
