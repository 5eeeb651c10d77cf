"""AdaptiveNB: fading counts, with weights learnt online.

An event's terms gain `bins` and `tuples`, and go through `scoring`, then `explaining` or
`learning`. `layout` says where each number is kept, and `tuning` holds the constants.
"""
