"""Calls every kernel once, so that the image holds them compiled."""

from streamnb import storage

for kind in storage.MODELS.values():
    model = kind()
    model.learn_one({"x": 1}, "y")
    model.predict_one({"x": 1})
    storage.carried_over(model, kind())
