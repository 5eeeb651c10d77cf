"""A few decision trees whose leaves are counted, for thresholds and sharp rules.

`window` keeps a sample of recent events. `growing` makes one tree at a time from it, in place of
the oldest. `trees` scores an event by its leaves, and counts it there. `records` names what is
kept, and `upkeep` checks it after loading and mends it after an eviction.
"""
