"""One module for each calibration method."""
