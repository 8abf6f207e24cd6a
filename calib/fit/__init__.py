"""One binned likelihood, for the calibration methods and for pyhf workspaces."""
