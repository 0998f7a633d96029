"""One forest engine, and the regression and causal forests on it."""
