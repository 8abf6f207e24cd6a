"""The hard process: from random keys to partons with their resonances decayed."""
