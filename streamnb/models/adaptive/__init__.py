"""AdaptiveNB: decaying counts, with weights learnt online.

`deriving` adds a term for each number's bin and each feature cross. `scoring` scores the terms,
and `explaining` or `learning` follows. `forest` has the trees, and `codes` decides how far a whole
number counts as a category. `records` names what is kept, and `tuning` the constants.
"""
