"""One module for each public function, named after it, and what several of them share."""
