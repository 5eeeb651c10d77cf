"""Calls every kernel once, so that the image holds them compiled."""

import numpy as np
from scipy import sparse

from streamnb.models import loading

for kind in loading.MODELS.values():
    model = kind()
    model.learn_one({"x": 1}, "y")
    model.predict_one({"x": 1})
    for X in (np.ones((3, 1)), sparse.csr_array(np.ones((3, 1)))):
        model.learn_many(X, ["y"] * 3)
        model.predict_proba_many(X)
    loading.carried_over(model, kind())
