"""The observables and the Pythia references of `tagbed validate generator`."""
