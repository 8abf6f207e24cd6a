"""From partons to stable particles: flavour tables, string fragmentation and decays."""
