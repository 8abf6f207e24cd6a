"""One script a study, on the public API. Copy one to start your own."""
