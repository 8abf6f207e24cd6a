"""The parts of reconstruction that read the truth: labels, and the emulated track finding."""
