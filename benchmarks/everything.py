"""All benchmarks in one table: `make bench`."""

from importlib import import_module

from table import show

if __name__ == "__main__":
    scripts = ("chain", "commands", "functions", "generator", "les_houches", "fit", "trigger_path", "mem")
    show(row for script in scripts for row in import_module(script).rows())
