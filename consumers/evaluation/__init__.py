"""How well the predictions did, and what looks wrong with the fields."""
