"""Collisions to particles."""
