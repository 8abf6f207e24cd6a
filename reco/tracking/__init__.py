"""From hits to tracks, offline and in the trigger. Start with finder.py. Nothing here reads truth."""
