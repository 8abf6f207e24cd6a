"""From the tables of jets, tracks and vertices to what each algorithm reads. NaN marks what a jet lacks."""
