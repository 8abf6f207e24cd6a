"""Tree-level squared amplitudes by recursion over off-shell currents, for many points at once."""
