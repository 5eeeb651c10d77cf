"""A spam filter on a message's text and its sender, which says why."""

from streamnb import NaiveBayes

model = NaiveBayes(features={"body": "text"})
for sender, body, label in [
    ("unknown", "You have won a FREE prize! Claim your £500 now", "spam"),
    ("unknown", "免费领取奖品", "spam"),
    ("contact", "Are you free for lunch today?", "ham"),
    ("unknown", "Your parcel arrives today before lunch", "ham"),
]:
    model.learn_one({"sender": sender, "body": body}, label)

for body in ("Claim a £100 prize", "领取奖品", "lunch today?"):
    message = {"sender": "unknown", "body": body}
    reasons = list(model.explain_one(message))[:2]
    print(f"{body}: {model.predict_one(message)}, because of {' and '.join(reasons)}")
