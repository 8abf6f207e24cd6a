"""The further jet collections. Each has the tables of `jets` under its own names, so all code for jets serves it."""

from collections.abc import Iterator
from dataclasses import replace

from tagbed.core.schema.declare import Column, Layout
from tagbed.core.schema.objects import JET_LABELS, JETS, SCORES
from tagbed.core.schema.tagging import JET_TRACK_LABELS, JET_TRACKS, JET_VERTICES
from tagbed.core.tables import Batch

FAT_JETS = Layout(
    "fat_jets",
    "Corrected anti-kt R = 0.8 jets above 200 GeV, in falling pT. Made if `reco.fat_jets` is set.",
    (
        *JETS.columns,
        Column("pruned_mass", "f4", "GeV", "after pruning with z = 0.1 and R = m / pT"),
        Column("soft_drop_mass", "f4", "GeV", "after soft drop with z = 0.1 and beta = 0"),
        *(Column(f"tau_{n}", "f4", "", f"{n}-subjettiness with beta = 1 and minimised axes") for n in (1, 2, 3)),
        *(
            Column(f"axis{n}_{angle}", "f4", unit, f"{meaning} of the {rank} of the two axes of tau_2")
            for n, rank in ((1, "harder"), (2, "softer"))
            for angle, unit, meaning in (("eta", "", "rapidity"), ("phi", "rad", "azimuth"))
        ),
    ),
    like="jets",
)

SUBJETS = Layout(
    "subjets",
    "The two branches at which soft drop stops, by fat jet and then in falling pT. A fat jet has two or none.",
    (*JETS.columns, Column("fat_jet", "i2", "", "its fat jet")),
    like="jets",
)

TRACK_JETS = Layout(
    "track_jets",
    "Anti-kt R = 0.2 jets of at least two tracks from the primary vertex, above 10 GeV and uncorrected, in falling "
    "pT. Made if `reco.track_jets` is set.",
    JETS.columns,
    like="jets",
)

COLLECTIONS = tuple(layout.name for layout in (JETS, FAT_JETS, SUBJETS, TRACK_JETS))
_COMPANIONS = (JET_LABELS, SCORES, JET_TRACKS, JET_TRACK_LABELS, JET_VERTICES)
JET_TABLES = (JETS.name, *(layout.name for layout in _COMPANIONS))


def table_name(collection: str, table: str) -> str:
    """What a table is called for a collection: "jet_tracks" is "subjet_tracks" for "subjets". Others keep theirs."""
    if collection == JETS.name or table not in JET_TABLES:
        return table
    return collection if table == JETS.name else f"{collection.removesuffix('s')}_{table.removeprefix('jet_')}"


def as_jets(batch: Batch, collection: str) -> Batch:
    """The batch with that collection's tables in the place of those of `jets`."""
    own = {table: batch[name] for table in JET_TABLES if (name := table_name(collection, table)) in batch}
    return {name: table for name, table in batch.items() if name not in JET_TABLES} | own


def _layouts(jets: Layout) -> Iterator[Layout]:
    yield jets
    for layout in _COMPANIONS:
        yield replace(
            layout,
            name=table_name(jets.name, layout.name),
            meaning=f"As `{layout.name}`, for `{jets.name}`.",
            extends=layout.extends and table_name(jets.name, layout.extends),
            like=layout.name,
        )


FURTHER_LAYOUTS = tuple(layout for jets in (FAT_JETS, SUBJETS, TRACK_JETS) for layout in _layouts(jets))
