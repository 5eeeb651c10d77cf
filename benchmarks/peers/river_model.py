"""What a River user writes for events that mix categories and numbers."""

import math

from river import naive_bayes


class Mixed:
    def __init__(self):
        self.categories, self.numbers = naive_bayes.CategoricalNB(), naive_bayes.GaussianNB()

    def predict_proba_one(self, x):
        return self._predict(*_split(x))

    def learn_one(self, x, y):
        self._learn(*_split(x), y)

    def answer(self, event):
        """The prediction for a decoded event, which is then learnt."""
        name, label = event.pop("id"), event.pop("label")
        parts = _split(event)
        proba = self._predict(*parts)
        self._learn(*parts, label)
        return {"id": name, "prediction": max(proba, key=proba.get, default=None), "proba": proba}

    def _predict(self, words, numbers):
        first, second = (
            self.categories.joint_log_likelihood(words),
            self.numbers.joint_log_likelihood(numbers),
        )
        logs = {c: first[c] + second[c] - math.log(self.numbers.p_class(c)) for c in first}
        highest = max(logs.values(), default=0)
        odds = {c: math.exp(log - highest) for c, log in logs.items()}
        total = sum(odds.values())
        return {c: odd / total for c, odd in odds.items()}

    def _learn(self, words, numbers, y):
        self.categories.learn_one(words, y)
        self.numbers.learn_one(numbers, y)


def _split(x):
    words = {field: value for field, value in x.items() if type(value) is str}
    return words, {field: value for field, value in x.items() if field not in words}
