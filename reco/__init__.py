"""Hits and cells to tracks, vertices, jets and leptons."""
