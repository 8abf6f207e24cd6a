"""Settings and a seed to events."""
