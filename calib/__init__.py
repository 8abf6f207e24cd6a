"""Tables to scale factors."""
