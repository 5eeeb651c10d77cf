"""A streamnb model as the last step of a River pipeline, scored by River."""

from river import compose, datasets, evaluate, metrics

from streamnb import NaiveBayes

model = compose.Discard("ip_in_url") | NaiveBayes(features={"*": "categorical"})
print(evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()))
