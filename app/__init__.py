"""A testbed for jet flavour tagging and its calibration, with a known truth."""
