"""Files in and out, and all unit conversion."""
