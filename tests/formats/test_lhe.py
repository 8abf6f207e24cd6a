import gzip

import numpy as np
import pylhe
import pytest

from tagbed.core.errors import InputError
from tagbed.core.tables import concatenate
from tagbed.formats import lhe
from tagbed.formats.lhe import LHEFile, is_lhe

HEADER = """<LesHouchesEvents version="3.0">
<header>
<!-- An <init> block and an <event> are named here. -->
<initrwgt><weight id="up"> doubled </weight></initrwgt>
</header>
<init>
2212 2212 4.0e3 4.0e3 0 0 0 0 3 2
1.5e+01 0.1 1.0 1
5.0e+00 0.1 1.0 2
<generator name="ours">1.0</generator>
</init>
"""

# u g -> W+ d with the W decayed. The -z parton comes first, and a lepton comes before its mother.
EVENT = """<event npLO=" -1 ">
6 1 WEIGHT 4.5e+01 7.5e-03 1.2e-01
 21 -1 0 0 507 501   0.0 0.0 -80.0  80.0  0.0 0. 9.
  2 -1 0 0 501   0   0.0 0.0  80.0  80.0  0.0 0. 9.
-11  1 5 5   0   0  30.0 40.0  0.0  50.0  0.0 0. 9.
  1  1 1 2 507   0 -60.0 0.0   0.0  60.0  0.0 0. 9.
 24  2 1 2   0   0  60.0 0.0   0.0 100.0 80.0 0. 9.
 12  1 5 5   0   0  30.0 -40.0 0.0  50.0  0.0 0. 9.
#pdf 21 2 0.02 0.02
<rwgt><wgt id='up'> +2.0e+00 </wgt></rwgt>
</event>
"""
TEXT = HEADER + "".join(EVENT.replace("WEIGHT", w) for w in ("1.", "1.", "-1.", "1.")) + "</LesHouchesEvents>\n"


@pytest.fixture
def read(tmp_path):
    def batch(contents):
        path = tmp_path / "events.lhe"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return concatenate(LHEFile(path))

    return batch


def test_rows_are_ordered_and_linked_as_the_schema_says(read):
    partons = read(TEXT)["partons"].take_events(slice(3, 4))
    assert partons["pdg_id"].tolist() == [2, 21, 1, 24, -11, 12]
    assert partons["status"].tolist() == [-1, -1, 1, 2, 1, 1]
    assert partons["parent"].tolist() == [-1, -1, -1, -1, 3, 3]
    assert partons["colour"].tolist() == [1, 2, 2, 0, 0, 0]
    assert partons["anticolour"].tolist() == [0, 1, 0, 0, 0, 0]
    assert partons["py"].tolist() == [0, 0, 0, 0, 40, -40]
    assert set(partons["scale"]) == {45.0}


def test_signed_weights_average_to_the_stated_cross_section(read):
    batch = read(TEXT)
    assert batch["events"]["weight"].tolist() == [40.0, 40.0, -40.0, 40.0]
    assert batch["events"]["number"].tolist() == [0, 1, 2, 3]
    assert batch["variations"]["lhe_up"].tolist() == [2.0, 2.0, -2.0, 2.0]


def test_without_a_stated_cross_section_or_scale_weights_stay_and_the_scale_is_the_mass(read):
    batch = read(TEXT.replace("1.5e+01", "-1").replace("5.0e+00", "-1").replace("4.5e+01", "-1"))
    assert batch["events"]["weight"].tolist() == [1.0, 1.0, -1.0, 1.0]
    assert set(batch["partons"]["scale"]) == {160.0}


@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress(TEXT.encode()),
        b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("e+0", "D+0").replace("  ", "\t"),
        '<?xml version="1.0"?>\n' + TEXT.replace("<event ", "\n  <event ").rstrip() + "\n#Random number generator 17",
    ],
    ids=["gzip", "windows", "fortran", "padded"],
)
def test_files_as_they_are_really_saved_give_the_same_events(read, same_bits, saved):
    same_bits(read(saved), read(TEXT))


@pytest.mark.parametrize("size", [7, 500, 1200])
def test_the_block_size_changes_nothing(read, same_bits, monkeypatch, size):
    whole = read(TEXT)
    monkeypatch.setattr(lhe, "BLOCK_BYTES", size)
    same_bits(read(TEXT), whole)


def test_a_file_cut_anywhere_is_refused_on_opening(tmp_path):
    path, packed = tmp_path / "cut.lhe", gzip.compress(TEXT.encode())
    for contents in [TEXT.encode()[:n] for n in range(0, len(TEXT) - 2, 13)] + [packed[:-4], packed[:200]]:
        path.write_bytes(contents)
        with pytest.raises(InputError, match=r"cut short|not a Les Houches"):
            LHEFile(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("6 1 -1.", "7 1 -1.", "event 3 .* fewer particles"),
        ("6 1 -1.", "-6 1 -1.", "event 3 .* does not state 3 to 500"),
        ("6 1 -1.", "6 1 NaN", "event 3 .* bad weight"),
        ("30.0 40.0", "30.0 ****", "not a finite number"),
        ("30.0 40.0", "40.0 30.0", "does not conserve"),
        ("50.0  0.0", "50.0 20.0", "mass that does not fit"),
        ("-11  1 5", "-11  1 9", "mother that it does not have"),
        ("24  2 1", "24  2 5", "its own ancestor"),
        ("1 2 507", "1 2 508", "open colour line"),
        ("1 2 507", "1 2   0", "colour tags"),
        (" 21 -1", " 21  1", "one incoming parton from each side"),
        (" 21 -1", " 22 -1", "quarks or gluons"),
        ("2212 2212", "2212 -2212", "two proton beams"),
        ("0 0 3 2", "0 0 3 5", "<init> block"),
        ("<wgt id='up'> +2.0e+00 </wgt></rwgt>\n</event>\n</Les", "</rwgt></event></Les", "list of weights"),
        ("</event>\n<event", "<event", "closing tag"),
        (TEXT[len(HEADER) : -20], "", "holds no events"),
    ],
    ids=range(17),
)
def test_bad_contents_are_refused_with_their_cause(read, old, new, message):
    assert old in TEXT
    with pytest.raises(InputError, match=message):
        read(TEXT.replace(old, new))


def test_a_madgraph_file_reads_as_in_pylhe(reference):
    path = reference / "tth_madgraph.lhe.gz"
    file, events = LHEFile(path), list(pylhe.LHEFile.fromfile(path).events)
    batch = concatenate(file)
    assert is_lhe(path) and not is_lhe(reference / "ttbar_pythia.hepmc2.gz")
    assert file.sqrt_s == 13000.0
    np.testing.assert_allclose(batch["events"]["weight"], [event.eventinfo.weight for event in events])
    for ours, theirs in (("pdg_id", "id"), ("status", "status"), ("px", "px"), ("pz", "pz"), ("energy", "e")):
        expected = [getattr(particle, theirs) for event in events for particle in event.particles]
        np.testing.assert_allclose(batch["partons"][ours], expected, rtol=1e-14)
