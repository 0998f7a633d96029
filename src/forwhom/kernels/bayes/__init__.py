"""The sampler behind `BayesianEffects`, from `layout` up to `sweeping`."""
