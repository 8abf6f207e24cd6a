"""Particles to hits and cells."""
