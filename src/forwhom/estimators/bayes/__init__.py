"""`BayesianEffects`, and the chains and columns behind it."""
