"""Files and frames in, an immutable Trial out."""
