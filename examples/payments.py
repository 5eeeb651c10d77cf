"""Made-up card payments, 2% of them fraud. `python payments.py 1000` prints that many."""

import json
import random
import sys


def payments(count, seed=0):
    rng = random.Random(seed)
    for index in range(count):
        is_fraud = rng.random() < 0.02
        yield {
            "id": f"p{index}",
            "amount": round(rng.lognormvariate(5 if is_fraud else 3.5, 0.8), 2),
            "country": rng.choices(
                ["DE", "FR", "US", "BR"], [1, 1, 2, 4] if is_fraud else [9, 5, 3, 1]
            )[0],
            "shop": rng.choices(
                ["food", "travel", "gift cards"], [1, 2, 6] if is_fraud else [15, 4, 1]
            )[0],
            "zip": rng.choice([10115, 20095, 75001, 94103]),
            "label": "fraud" if is_fraud else "ok",
        }


if __name__ == "__main__":
    for payment in payments(int(sys.argv[1])):
        print(json.dumps(payment))
