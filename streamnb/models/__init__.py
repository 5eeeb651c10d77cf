"""Each model is its own maths and little else. The calls that they share are in `base`."""
