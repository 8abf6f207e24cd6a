"""Secondary vertices: four finders, and what they share."""
