"""The one setting that serves every stream. docs/accuracy.md has what each part is worth."""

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
FINAL_MIX_RATE = 0.05
# Squared gradients to start from, so that a first small gradient doesn't take a full step.
FLOOR = 4.0
WEIGHT_FLOOR = 16.0  # evidence is larger than a residual

STARTING_MIX = (0.5, 1.0, 1.0, 0.5, 0.0, 0.0, 0.0)
"""A `Mix` before learning. The linear term and crosses suit only some streams, so start at half."""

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

# Feature crosses.
ROUND = 257
"""Labelled events that a trial lasts. Trials are drawn from the features of a round's last event,
so this is prime: kinds of event that take turns all get to be last."""
FIRST_ROUND = 32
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
