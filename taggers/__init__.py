"""Jets and their tracks to scores."""
