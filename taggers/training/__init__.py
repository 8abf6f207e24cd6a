"""Fitting models to labelled samples that are handed in. Only this folder needs the extra `train`."""
