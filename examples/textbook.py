"""Will this customer buy a computer? The textbook's table, worked by hand and by the model."""

import csv
import math
from pathlib import Path

from streamnb import NaiveBayes

model = NaiveBayes(alpha=1, prior_alpha=1)
for row in csv.DictReader(Path(__file__).with_name("buys_computer.csv").read_text().splitlines()):
    label = row.pop("label")
    model.learn_one(row, label)

customer = {"age": "<=30", "income": "medium", "student": "no", "credit_rating": "fair"}
for label, size in model.class_counts.items():
    joint = (size + 1) / (model.n_learnt + len(model.class_counts))
    print(f"P({label}) = {joint:.4f}")
    for feature, value in customer.items():
        counts = model.feature_counts[feature]
        likelihood = (counts[value][label] + 1) / (size + len(counts))
        print(
            f"  P({feature} {value} | {label}) = "
            f"({counts[value][label]:g} + 1) / ({size:g} + {len(counts)})"
        )
        joint *= likelihood
    print(
        f"  product {joint:.6f}; "
        f"the model's {math.exp(model.joint_log_likelihood(customer)[label]):.6f}"
    )

print(f"P(no | customer) = {model.predict_proba_one(customer)['no']:.4f}")
