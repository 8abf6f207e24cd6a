"""What the trigger stores. These tables exist only if `trigger.paths` names a path."""

from tagbed.core.schema.declare import FOUR_VECTOR, Column, Layout

# What a step may cut on, in the order in which the trigger makes them.
KINDS = ("l1_jets", "l1_electrons", "l1_muons", "l1_met", "jets", "met", "electrons", "muons", "tagged_jets")

TRIGGER = Layout(
    "trigger",
    "For each path P: `P` if the event passes it, `P_recorded` if the prescale also took the event, `P_prescale`, and "
    "`P_steps`, how many of its steps the event passed.",
    per_event=True,
)

TRIGGER_OBJECTS = Layout(
    "trigger_objects",
    "The trigger's objects by kind, then in falling pT. An event has those of a kind only if a path got that far.",
    (
        *FOUR_VECTOR[:3],
        Column("isolation", "f4", "", "of a lepton: the pT around it over its own"),
        Column("jet_pt", "f4", "GeV", "of an HLT lepton: the pT of the nearest HLT jet within 0.4, or 0"),
        Column("score", "f4", "", "of a tagged jet: the online tagger's score"),
        Column("kind", "i1", "", ", ".join(f"{number} {kind}" for number, kind in enumerate(KINDS))),
    ),
)

TRIGGER_VERTEX = Layout(
    "trigger_vertex",
    "The primary vertex after each step of online b tagging; NaN where that did not run.",
    (
        Column("fast_z", "f4", "mm", "from pixel clusters"),
        Column("pixel_z", "f4", "mm", "from pixel tracks"),
        Column("full_z", "f4", "mm", "from full tracks"),
        Column("recovered", "?", "", "R < 0.10, so pixel tracking was run again without the fast vertex"),
    ),
    per_event=True,
)

# The HLT's algorithms, and what is counted of their work.
ALGORITHMS = ("jets", "met", "leptons", "tracking", "tagging")
COUNTERS = (
    Column("cells", "i4", "", "calorimeter cells read"),
    Column("clustered", "i4", "", "cells clustered into jets"),
    Column("hits", "i4", "", "tracker hits sorted"),
    Column("comparisons", "i4", "", "hits tried for a seed or the fast vertex"),
    Column("surfaces", "i4", "", "surfaces through which seeds were followed"),
    Column("fits", "i4", "", "tracks fitted"),
    Column("vertexed", "i4", "", "tracks given to a vertex finder"),
)

TRIGGER_WORK = Layout(
    "trigger_work",
    "The counted work of each HLT algorithm that ran, from which its time follows.",
    (*COUNTERS, Column("algorithm", "i1", "", ", ".join(f"{number} {name}" for number, name in enumerate(ALGORITHMS)))),
)
