"""Exports under any names and on a full disk, and tables of scores as users save them."""

import errno
import resource

import awkward as ak
import numpy as np
import pytest
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tagbed
from tagbed.commands.calibration_files import read_file, with_untaggable
from tagbed.core.errors import InputError
from tagbed.core.tables import Table
from tagbed.formats.foreign import ColumnMap, Needs
from tagbed.formats.nanoaod import variation_branch, variations_in
from tagbed.formats.samples import open_sample, write_sample

NAMES = ["muR=0.5 muF=2.0", "isr:muRfac=0.5", "a", "a.b", "pdf[3]", "{1,2}", "on!", "10%", "%2C", "*", "μ_up", "list"]
JETS = Needs("it", ("jets",), (), {})


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    path = tmp_path_factory.mktemp("sample") / "sample.h5"
    tagbed.simulate("ttbar", 5, pileup=0, keep=["jet_tracks"], taggers=["jp"], workers=1, out=path)
    return path


def factors_for(names):
    return {name: np.arange(5, dtype="f4") + 10 * place for place, name in enumerate(names)}


def read_variations(path):
    variations = read_file(path, ColumnMap(), JETS, "jets", True).tables["variations"]
    return {name: variations[name].tolist() for name in variations.columns}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("format", "name"), [("nanoaod", "a.root"), ("parquet", "a.parquet")])
def test_every_variation_comes_back_from_an_export(sample, tmp_path, format, name):
    factors = factors_for(NAMES)
    with open_sample(sample) as file, write_sample(tmp_path / "a.h5", file.description) as writer:
        writer.append(file.read() | {"variations": Table.from_columns(factors)})
    tagbed.export(tmp_path / "a.h5", format, tmp_path / name)
    assert read_variations(tmp_path / name) == {name: values.tolist() for name, values in factors.items()}
    if format == "nanoaod":
        events = NanoEventsFactory.from_root({tmp_path / name: "Events"}, schemaclass=NanoAODSchema).events()
        theirs = events.Variation
    else:
        theirs = ak.from_parquet(tmp_path / name).variations
    assert sorted(theirs[0].tolist().values()) == [values[0] for values in factors.values()]


@settings(max_examples=15)
@example(["x/y", "x", "x.y", "x y"])
@given(st.lists(st.text("ab./ =*,[]%2C", min_size=1, max_size=5), min_size=1, max_size=4, unique=True))
def test_a_variation_may_have_any_name(tmp_path_factory, names):
    assert list(variations_in(map(variation_branch, names))) == names
    path, factors = tmp_path_factory.mktemp("names") / "a.parquet", factors_for(names)
    jets = ak.zip(dict.fromkeys(("pt", "eta", "phi", "mass"), [[30.0]] * 5))
    ak.to_parquet(ak.Array({"jets": jets, "variations": ak.Array(factors)}), path)
    assert read_variations(path) == {name: values.tolist() for name, values in factors.items()}


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("format", ["ftag", "nanoaod", "parquet"])
def test_a_full_disk_is_named_and_leaves_the_earlier_file(sample, tmp_path, format):
    out, limits = tmp_path / "out", resource.getrlimit(resource.RLIMIT_FSIZE)
    tagbed.export(sample, format, out)
    whole = out.read_bytes()
    for room in (0, len(whole) // 2, len(whole) - 100):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(OSError) as failure:
                tagbed.export(sample, format, out, force=True)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert (failure.value.errno, failure.value.filename) == (errno.EFBIG, str(out))
        assert list(tmp_path.iterdir()) == [out] and out.read_bytes() == whole


@pytest.fixture(scope="module")
def table(sample):
    """The sample's jets as lines of a clean CSV file, and their scores."""
    jets = tagbed.load(sample).jets
    rows = [(event, jet, event - 1.5 + jet / 8) for event, count in enumerate(ak.num(jets)) for jet in range(count)]
    return ["eventNumber,jetIndex,mine", *(",".join(map(str, row)) for row in rows)], [row[2] for row in rows]


def added(sample, folder, text, name="s.csv"):
    (folder / name).write_text(text, encoding="utf-8", newline="")
    unscored = tagbed.add_scores(sample, folder / name, "mine", folder / "out.h5", force=True)
    return ak.flatten(tagbed.load(folder / "out.h5", ["jets"]).jets.mine).tolist(), unscored


SAVED_AS = {
    "semicolons.csv": lambda lines: "\n".join(lines).replace(",", ";"),
    "decimal commas.csv": lambda lines: "\ufeffsep=;\r\n" + "\r\n".join(lines).replace(",", ";").replace(".", ","),
    "tabs.tsv": lambda lines: "\n".join(lines).replace(",", "\t"),
    "numpy.txt": lambda lines: "# " + "\n".join(lines).replace(",", " "),
    "empty rows.csv": lambda lines: "\n".join([*lines[:3], ",,", "", "  ", "# checked", *lines[3:], ",,"]),
    "title.csv": lambda lines: "\n".join(["Scores by eventNumber; run 2, final", "", *lines]),
    "joined.csv": lambda lines: "\n".join([*lines[:4], lines[0], *lines[4:]]),
    "index and notes.csv": lambda lines: "\n".join(f'{n or ""},{line},"a;b, é"' for n, line in enumerate(lines)),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_table_gives_the_same_scores_however_it_is_saved(sample, table, tmp_path, name):
    assert added(sample, tmp_path, SAVED_AS[name](table[0]), name) == (table[1], {"mine": 0})


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0,0,inf", "holds inf"),
        ("0,0,high", "column mine .* must hold numbers.*'high'"),
        ('0,0,"1,500"', "decimals or thousands"),
        ("0,0", "2 cells in the row '0,0'"),
        ("0,0.5,1", "jetIndex .* whole number"),
        (",0,1", "eventNumber .* whole number"),
        ("1,-1024,1", "position in its event"),
    ],
)
def test_a_row_that_cannot_be_understood_is_named(sample, table, tmp_path, row, cause):
    with pytest.raises(InputError, match=cause):
        added(sample, tmp_path, "\n".join([table[0][0], row, *table[0][2:]]))
    assert not (tmp_path / "out.h5").exists()


def test_a_missing_score_makes_the_jet_untaggable_for_that_tagger_alone(sample, table, tmp_path):
    lines, scores = table
    blanked = [f"{line.rpartition(',')[0]},{text}" for line, text in zip(lines[1:], ("", "NaN", "NA"), strict=False)]
    stored, unscored = added(sample, tmp_path, "\n".join([lines[0], *blanked, *lines[4:]]))
    assert unscored == {"mine": 3} and stored == [np.finfo("f4").min] * 3 + scores[3:]
    before = ak.flatten(tagbed.load(sample).jets.taggable).tolist()
    file = read_file(tmp_path / "out.h5", ColumnMap(), Needs("it", ("jets",), (), {"jets": ("mine",)}), "jets", True)
    assert file.tables["jets"]["taggable"].tolist() == before
    assert with_untaggable(file, "mine").tables["jets"]["taggable"].tolist() == [False] * 3 + before[3:]
    with pytest.raises(InputError, match="NaN or empty in every row"):
        added(sample, tmp_path, "\n".join([lines[0], *blanked]))


@pytest.mark.parametrize(
    ("function", "argument", "value"),
    [
        ("export", "file", ["a.h5", "b.h5"]),
        ("export", "format", None),
        ("export", "out", None),
        ("export", "collection", ["jets"]),
        ("add_scores", "file", ak.Array([1])),
        ("add_scores", "scores", {"mine": [0.5]}),
        ("add_scores", "names", None),
        ("add_scores", "names", [2]),
        ("add_scores", "tree", 0),
    ],
)
def test_an_argument_of_a_wrong_type_gets_one_line(sample, tmp_path, function, argument, value):
    further = {"format": "parquet"} if function == "export" else {"scores": "s.csv", "names": ["mine"]}
    with pytest.raises(InputError, match=f"^[^\n]*{argument} must be [^\n]*$"):
        getattr(tagbed, function)(**{"file": sample, "out": tmp_path / "out", **further, argument: value})
    assert not list(tmp_path.iterdir())
