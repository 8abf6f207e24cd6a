"""Pythia 8 and Pythia + Delphes on one core, as the peers of the other benchmarks.

Delphes is found on the PATH, or in the environment named by DELPHES_PREFIX:

    micromamba create -p ~/delphes -c conda-forge delphes pythia8
"""

import math
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

BEAMS = ["Beams:eCM = 13000.", "Print:quiet = on"]
TTBAR = ["Top:gg2ttbar = on", "Top:qqbar2ttbar = on"]


def child_seconds(command, **options):
    """The CPU time of a command."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True, **options)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


@contextmanager
def delphes():
    """A function that times a ttbar event in ms at a mean pileup. At 0 it uses the CMS card without pileup."""
    prefix = os.environ.get("DELPHES_PREFIX")
    program = shutil.which("DelphesPythia8", path=prefix and f"{prefix}/bin")
    if program is None:
        print(f"Delphes is not installed, so the chain has no peer.\n{__doc__}", file=sys.stderr)
        yield lambda pileup: math.nan
        return
    prefix = Path(program).parents[1]
    environment = os.environ | {"PYTHIA8DATA": str(prefix / "share/Pythia8/xmldoc"), "CONDA_PREFIX": str(prefix)}
    with tempfile.TemporaryDirectory() as folder:
        here = {"cwd": folder, "env": environment}

        def seconds(card, commands, events):
            Path(folder, "run.cmnd").write_text("\n".join([*BEAMS, *commands, f"Main:numberOfEvents = {events}", ""]))
            Path(folder, "out.root").unlink(missing_ok=True)
            return child_seconds([program, card, "run.cmnd", "out.root"], **here)

        def per_event(pileup):
            card = prefix / "cards/delphes_card_CMS.tcl"
            if pileup:
                text = card.with_name("delphes_card_CMS_PileUp.tcl").read_text()
                card = Path(folder, "card.tcl")
                text = f"set RandomSeed 1\n{text}"  # so that every round does the same work
                card.write_text(re.sub(r"set MeanPileUp \d+", f"set MeanPileUp {pileup}", text))
            return 1e3 * (seconds(card, TTBAR, 320) - seconds(card, TTBAR, 20)) / 300  # without the start-up

        seconds(prefix / "cards/converter_card.tcl", ["SoftQCD:inelastic = on"], 2000)
        child_seconds([prefix / "bin/root2pileup", "MinBias.pileup", "out.root"], **here)
        yield per_event
