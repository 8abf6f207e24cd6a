import gzip
import json

import numpy as np
import pyhepmc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagbed.core.errors import InputError
from tagbed.core.tables import concatenate
from tagbed.formats import hepmc
from tagbed.formats.hepmc import HepMCFile

START, END = "HepMC::Version 3.02.05\nHepMC::Asciiv3-START_EVENT_LISTING\n", "HepMC::Asciiv3-END_EVENT_LISTING\n"

# A collision at (1, 2, 30) makes a B+, which decays 5 mm further in x, and a particle that no table knows.
EVENT = """E 7 3 8
U GEV MM
W -2.5
A 0 GenCrossSection 12.5 0.1 -1 -1
P 1 0 2212 0 0 6500 6500 0.938 4
P 2 0 2212 0 0 -6500 6500 0.938 4
V -1 0 [1,2] @ 1 2 30 0
P 3 -1 5 60 0 0 60.2 4.8 2
P 4 -1 99999999 -60 0 0 100 80 1
P 5 3 521 50 0 0 50.3 5.28 2
V -3 0 [5] @ 6 2 30 5
P 6 -3 -13 30 2 0 30.1 0.106 1
P 7 -3 14 10 -1 0 10.05 0 1
P 8 -3 22 10 -1 0 10.05 0 1
"""


def read(path, **options):
    return concatenate(HepMCFile(path, **options))


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("hepmc") / "events.hepmc"

    def read_text(text, **options):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(path, **options)

    return read_text


def test_a_small_event_is_read_as_written(read_text):
    batch = read_text(START + EVENT + END)
    particles = batch["particles"]
    assert batch["events"].rows.tolist() == [(7, -2.5, 1)]
    assert particles["pdg_id"].tolist() == [2212, 2212, 5, 99999999, 521, -13, 14, 22]
    assert particles["parent"].tolist() == [-1, -1, 0, 0, 2, 4, 4, 4]
    assert particles["status"].tolist() == [4, 4, 3, 1, 2, 1, 1, 1]  # status 2 is kept for hadrons and leptons
    assert particles["charge"].tolist() == [1, 1, 0, 0, 1, 1, 0, 0]
    assert particles["x"].tolist() == [0, 0, 0, 0, 0, 5, 5, 5]
    assert not particles["y"].any() and not particles["z"].any()


def test_a_position_on_the_event_line_is_the_collision_point(read_text, same_bits):
    shifted = EVENT.replace("E 7 3 8", "E 7 3 8 @ 1 2 30 0").replace("[1,2] @ 1 2 30 0", "[1,2]")
    same_bits(read_text(START + shifted + END), read_text(START + EVENT + END))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("\n", " \n\n").encode(),
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("U GEV MM\n", "").encode(),
        lambda text: gzip.compress((START + EVENT + END).encode()) * 2,
    ],
    ids=["windows", "byte order mark", "no last newline", "blanks", "gzipped", "no units", "files joined by cat"],
)
def test_a_file_as_people_save_it_reads_the_same(read_text, same_bits, saved):
    clean = START + 2 * EVENT + END
    same_bits(read_text(saved(clean)), read_text(clean))


def test_the_block_size_changes_nothing(read_text, same_bits, monkeypatch):
    text = START + "".join(EVENT.replace("E 7", f"E {number}") for number in range(9)) + END
    text += text
    whole = read_text(text)
    for size in (1, 97, 1000):
        monkeypatch.setattr(hepmc, "BLOCK_BYTES", size)
        same_bits(read_text(text), whole)


def test_children_listed_first_and_loops_still_put_parents_first(read_text):
    lines = ["P 1 3 211 1 0 0 2 0 1", "P 2 3 21 1 0 0 2 0 51", "P 3 2 21 1 0 0 2 0 52", "P 4 0 22 1 0 0 1 0 1"]
    particles = read_text(START + "E 0 2 4\n" + "\n".join(lines) + "\n" + END)["particles"]
    assert particles["status"].tolist() == [51, 52, 1, 1]
    assert particles["parent"].tolist() == [-1, 0, 1, -1]


def test_an_event_without_particles_is_ordinary(read_text):
    assert read_text(START + "E 0 0 0\n" + EVENT + "E 1 0 0\n" + END)["particles"].counts.tolist() == [0, 8, 0]
    assert read_text(START + "E 0 0 0\n" + END)["events"]["weight"].tolist() == [1.0]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("30 2 0 30.1", "nan 2 0 30.1", "particle line with a value that is not a finite number"),
        ("@ 6 2", "@ inf 2", "vertex line with a value that is not a finite number"),
        ("W -2.5", "W nan", "weight line with a value that is not a finite number"),
        ("W -2.5", "W -2.5 1", "one weight for each name"),
        ("0.106 1", "0.106", "particle line that is too short"),
        ("P 8 -3 22 10 -1 0 10.05 0 1\n", "", "does not have as many particles"),
        ("P 6 -3", "P 6 -2", "refers to a vertex"),
        ("P 5 3", "P 5 9", "refers to a particle"),
        ("P 5 3 521", "P 5 3 5.21", "bad code"),
        ("GEV MM", "KEV MM", "units other than"),
        ("6500 6500", "6500000 6500000", "are its units right"),
        ("0 30.1", "0 -30.1", "negative energy"),
        ("99999999", "21", "not been hadronised"),
    ],
)
def test_a_bad_event_is_named(read_text, monkeypatch, old, new, cause):
    monkeypatch.setattr(hepmc, "BLOCK_BYTES", 700)
    with pytest.raises(InputError, match=rf"events\.hepmc: event 4 .*{cause}"):
        read_text(START + 3 * EVENT + EVENT.replace(old, new) + EVENT + END)


def test_a_file_cut_anywhere_is_refused(read_text):
    text = (START + 2 * EVENT + END).encode()
    for whole in (text.rstrip(), gzip.compress(text)):
        for length in range(len(whole)):
            with pytest.raises(InputError, match=r"cut short|is not a HepMC"):
                read_text(whole[:length])


def test_an_event_past_the_limit_is_refused(read_text, monkeypatch):
    monkeypatch.setattr(hepmc, "MAX_EVENT_BYTES", 1 << 20)
    with pytest.raises(InputError, match="more than 1 MB"):
        read_text(START + EVENT + "A 0 note\n" * 200_000 + END)


CHARGES = {211: 1, -321: -1, 22: 0, 11: -1, 511: 0, 2224: 2, 1000020040: 2, 99999999: 0}
coordinates = st.tuples(*3 * [st.floats(0.5, 100.0) | st.floats(-100.0, -0.5)])
trees = st.lists(st.tuples(st.integers(0, 99), st.sampled_from(list(CHARGES)), coordinates), min_size=1, max_size=12)


def written_by_pyhepmc(path, version, events, units, origin, weights):
    """Write decay trees. Each entry of a tree picks its parent among the earlier ones, and has a code and a vector
    that is both its momentum and its flight. Returns each particle's code, vertex and parent by its unique energy."""
    scale, length = 1000 if units[0] == "MEV" else 1, 0.1 if units[1] == "CM" else 1
    run = pyhepmc.GenRunInfo()
    run.weight_names = ["nominal", "mu R/2"]
    expected = {}
    with pyhepmc.open(path, "w", format=f"hepmc{version}") as file:
        for number, tree in enumerate(events):
            event = pyhepmc.GenEvent(run, getattr(pyhepmc.Units, units[0]), getattr(pyhepmc.Units, units[1]))
            event.event_number, event.weights = 10 + number, weights
            event.cross_section = pyhepmc.GenCrossSection()
            event.cross_section.set_cross_section(100.0 + number, 1.0)
            made = [(pyhepmc.GenParticle((0, 0, 900 * scale, 900 * scale), 2212, 4), np.zeros(3), 900)]
            for choice, code, vector in tree:
                parent, place, parent_energy = made[choice % len(made)]
                if parent.end_vertex is None:
                    vertex = pyhepmc.GenVertex((*((place + origin) * length), 1.0))
                    vertex.add_particle_in(parent)
                    event.add_vertex(vertex)
                    parent.status = max(parent.status, 2)
                energy = 200 + len(expected)
                child = pyhepmc.GenParticle(np.array([*vector, energy]) * scale, code, 1)
                parent.end_vertex.add_particle_out(child)
                made.append((child, place + vector, energy))
                expected[energy] = code, vector, place, parent_energy
            file.write(event)
    return expected


@settings(max_examples=60)
@given(
    version=st.sampled_from([2, 3]),
    events=st.lists(trees, min_size=1, max_size=3),
    units=st.tuples(st.sampled_from(["GEV", "MEV"]), st.sampled_from(["MM", "CM"])),
    origin=st.just((0.0, 0.0, 0.0)) | st.just((0.123, -0.0456, 78.9)),
    weight=st.sampled_from([0.25, -3.0]),
)
def test_what_pyhepmc_writes_comes_back(tmp_path_factory, version, events, units, origin, weight):
    path = tmp_path_factory.getbasetemp() / "written.hepmc"
    expected = written_by_pyhepmc(path, version, events, units, origin, [weight, 1.5 * weight])
    file = HepMCFile(path)
    batch = concatenate(file)
    assert file.cross_section == pytest.approx(99.0 + len(events))
    assert batch["events"].rows.tolist() == [(10 + number, weight, 1) for number in range(len(events))]
    assert batch["variations"]["mu R_2"].tolist() == [1.5] * len(events)
    particles = batch["particles"]
    assert particles.counts.tolist() == [len(tree) + 1 for tree in events]
    for row, start in zip(particles.rows, particles.offsets[particles.event_index], strict=True):
        if row["status"] != 4:
            code, momentum, place, parent_energy = expected.pop(round(row["energy"]))
            assert (row["pdg_id"], row["charge"]) == (code, CHARGES[code])
            assert row[["px", "py", "pz"]].tolist() == pytest.approx(momentum, rel=1e-12)
            assert row[["x", "y", "z"]].tolist() == pytest.approx(place, abs=1e-4)
            assert particles["energy"][start + row["parent"]] == pytest.approx(parent_energy)
    assert not expected


@settings(max_examples=300)
@given(st.sampled_from([2, 3]), st.data())
def test_a_mangled_file_is_refused_or_gives_a_sound_table(tmp_path_factory, read_text, version, data):
    path = tmp_path_factory.getbasetemp() / f"sound.hepmc{version}"
    if not path.exists():
        tree = [(0, 511, (1, 2, 3)), (1, 211, (4, 5, 6)), (1, 22, (7, 8, 9))]
        written_by_pyhepmc(path, version, [tree, tree], ("GEV", "MM"), 0.0, [1.0, 2.0])
    lines = [line.split(" ") for line in path.read_text().splitlines()]
    line = lines[data.draw(st.integers(0, len(lines) - 1))]
    word = data.draw(st.sampled_from(["", "0", "-1", "3", "-7", "1e300", "x", "\n", "\nE", "@", "P", "V", "E"]))
    line[data.draw(st.integers(0, len(line) - 1))] = word
    try:
        particles = read_text("\n".join(map(" ".join, lines)))["particles"]
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert all(np.isfinite(particles[column]).all() for column in particles.columns)
        place = np.arange(len(particles)) - particles.offsets[particles.event_index]
        assert np.all((particles["parent"] >= -1) & (particles["parent"] < place))


@pytest.mark.parametrize("version", [2, 3])
def test_pythias_files_have_the_particles_and_b_decays_that_pyhepmc_found(reference, version):
    particles = read(reference / f"ttbar_pythia.hepmc{version}.gz")["particles"]
    expected = json.loads((reference / f"ttbar_pythia.hepmc{version}.expected.json").read_text())["events"]
    assert particles.counts.tolist() == [event["n_particles"] for event in expected]
    for index, event in enumerate(expected):
        rows = particles.take_events([index]).rows
        assert np.sum(rows["status"] == 1) == event["n_final"]
        for hadron in event["b_hadrons"]:
            same = (rows["pdg_id"] == hadron["pdg_id"]) & (abs(np.hypot(rows["px"], rows["py"]) - hadron["pt"]) < 1e-5)
            child = rows[rows["parent"] == np.flatnonzero(same)[-1]][0]
            assert child[["x", "y", "z"]].tolist() == pytest.approx(hadron["decay_vertex_mm"], rel=1e-6, abs=2e-6)


def listing(version, names, values, cross_section="10 0.1", events=2):
    """A whole listing of events without particles. `names` is the text of its line of names, if it has one."""
    if version == 3:
        event = f"E 0 0 0\nW {' '.join(map(str, values))}\nA 0 GenCrossSection {cross_section}\n"
        return START + (f"W {names}\n" if names else "") + events * event + END
    event = f"E 0 -1 -1 -1 -1 0 0 0 0 0 0 {len(values)} {' '.join(map(str, values))}\n"
    event += (f"N {len(values)} {names}\n" if names else "") + f"C {cross_section}\n"
    return (START + events * event + END).replace("Asciiv3", "IO_GenEvent")


def named(version, names, **options):
    """With the weights 1, 2, 3, ..."""
    line = "\\|".join(names) if version == 3 else " ".join(f'"{name}"' for name in names)
    return listing(version, line, range(1, len(names) + 1), **options)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("names", "nominal"),
    [
        (["MEWeight", "MUR0.5_MUF0.5_PDF260000", "NTrials", "Weight", "WeightNormalisation"], "Weight"),
        (["MUF=2_MUR=2_MERGING=0.000", "Weight", "Weight_MERGING=0.000"], "Weight_MERGING=0.000"),
        (["0", "AUX_1010", "AUX_MUR1.0_MUF1.0", "Weight"], "Weight"),
        (["1001", "Default", "hard scale up"], "Default"),
        ([" muR = 0.5 ", " nominal ", "up"], " nominal "),
        (["0", "1", "2"], "0"),
    ],
    ids=["Sherpa", "MadGraph", "Pythia", "Herwig", "padded", "numbered"],
)
def test_the_nominal_weight_is_found_by_its_name(read_text, version, names, nominal):
    batch, weight = read_text(named(version, names)), names.index(nominal) + 1
    assert batch["events"]["weight"].tolist() == [weight] * 2
    assert np.array(batch["variations"].rows[0].tolist()) * weight == pytest.approx(
        [value for value in range(1, len(names) + 1) if value != weight]
    )


@pytest.mark.parametrize(
    ("version", "names"),
    [
        (2, ["up", "down"]),
        (3, ["MUR0.5", "MUR1", "MUR2"]),
        (3, ["Weight", "Default"]),
        (2, ["Weight", "Weight_MERGING=30.000", "Weight_MERGING=45.000"]),
    ],
)
def test_an_ambiguous_nominal_weight_must_be_named(read_text, version, names):
    with pytest.raises(InputError, match=rf"{names[-1]}.* is nominal: name it with --nominal-weight"):
        read_text(named(version, names))
    assert read_text(named(version, names), nominal_weight=names[-1])["events"]["weight"][0] == len(names)


def test_equal_weights_are_not_ambiguous_and_hepmc3_keeps_the_nominal_one_first(read_text):
    assert read_text(listing(2, '"A" "Default" "nominal"', [1, 2, 2]))["events"]["weight"][0] == 2
    assert read_text(named(3, ["mine", "down", "up"]))["events"]["weight"][0] == 1


@pytest.mark.parametrize(
    ("version", "names", "columns"),
    [
        (3, "Default up down", ["up", "down"]),
        (3, "Default\\|mu R = 0.5\\|a/b", ["mu R = 0.5", "a_b"]),
        (3, "Default\\|up\\|up", ["up#1", "up#2"]),
        (3, "Default", ["#1", "#2"]),
        (3, "", ["#1", "#2"]),
        (2, '"Weight" "." ""', [".#1", "#2"]),
        (2, "", ["#1", "#2"]),
    ],
)
def test_every_further_weight_is_kept(read_text, version, names, columns):
    table = read_text(listing(version, names, [2, 3, -8]))["variations"]
    assert list(table.columns) == columns and table.rows.tolist() == [(1.5, -4.0)] * 2


@pytest.mark.parametrize("version", [2, 3])
def test_the_nominal_weight_is_pyhepmcs_of_that_name(tmp_path, version):
    run, path = pyhepmc.GenRunInfo(), tmp_path / "named.hepmc"
    run.weight_names = ["MUR=2", "Weight", "AUX_1"]
    with pyhepmc.open(path, "w", format=f"hepmc{version}") as file:
        event = pyhepmc.GenEvent(run)
        event.weights, vertex = [3.0, 4.0, 5.0], pyhepmc.GenVertex()
        vertex.add_particle_in(pyhepmc.GenParticle((0, 0, 900, 900), 2212, 4))
        vertex.add_particle_out(pyhepmc.GenParticle((0, 0, 900, 900), 22, 1))
        event.add_vertex(vertex)
        file.write(event)
    with pyhepmc.open(path) as file:
        event, batch = file.read(), read(path)
    assert batch["events"]["weight"] == event.weight("Weight") == 4.0
    assert all(batch["variations"][name] == event.weight(name) / 4.0 for name in ("MUR=2", "AUX_1"))


def test_hepmc3_may_state_a_cross_section_for_each_weight(tmp_path):
    (path := tmp_path / "each.hepmc").write_text(named(3, ["up", "Default"], cross_section="12 1 -1 -1 10 1"))
    concatenate(file := HepMCFile(path))
    assert file.cross_section == 10.0


def test_each_concatenated_job_is_read_under_its_own_header(tmp_path):
    first = listing(3, "Default\\|a\\|b", [1, 2, 3], "100 2", events=3)
    (path := tmp_path / "cat.hepmc").write_text(first + listing(2, '"b" "Default" "a"', [3, 1, 2], "104 2", events=1))
    batch = concatenate(file := HepMCFile(path))
    assert batch["events"]["weight"].tolist() == [1.0] * 4 and batch["variations"].rows.tolist() == [(2.0, 3.0)] * 4
    assert file.cross_section == pytest.approx(101.0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (named(3, ["Weight"]) + named(3, ["Weight"], cross_section="20 0.1"), "different samples.*10 pb and 20 pb"),
        (named(3, ["Weight"]) + named(3, ["Weight"], cross_section="-1 0"), "different samples.*10 pb and none"),
        (named(3, ["Weight", "up"]) + named(3, ["Weight"]), "only some have the variation 'up'"),
        (named(3, ["Weight"]).replace(END, "") + named(3, ["Weight"]), "cut short"),
        (named(3, ["Weight"]) + START, "cut short"),
        (named(2, ["Weight", "up"]).replace('"Weight" "up"', '"up" "Weight"', 1), "event 2 .* names of weights"),
    ],
    ids=range(6),
)
def test_concatenated_files_that_are_not_whole_jobs_of_one_sample_are_refused(read_text, text, message):
    with pytest.raises(InputError, match=message):
        read_text(text)
