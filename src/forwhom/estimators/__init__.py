"""Models of the effect for each patient. All have `fit`, `effects` and `predict`."""
