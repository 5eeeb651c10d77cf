"""Each model is its own maths. The loop over rows and the public calls are written once."""
