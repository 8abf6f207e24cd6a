import gzip

import numpy as np
import pylhe
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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
    def batch(contents, **options):
        path = tmp_path / "events.lhe"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return concatenate(LHEFile(path, **options))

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
    text = TEXT + TEXT.replace("1.5e+01", "1.6e+01")
    whole = read(text)
    monkeypatch.setattr(lhe, "BLOCK_BYTES", size)
    same_bits(read(text), whole)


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
        ("2212 2212", "2212 11", "two proton beams"),
        ("0 0 3 2", "0 0 7 2", "IDWTUP = 7"),
        ("0 0 3 2\n1.5e+01 0.1 1.0 1", "0 0 2 2\n1.5e+01 0.1 1.0 8", "event 1 .* process that the <init> block"),
        ("6 1 1.", "6 1 -1.", "lacks the sign of the cross section"),
        ("+2.0e+00", "NaN", "event 1 .* weight that is not a finite"),
        ("</event>\n<event", "</event>\n<init></init><event", "second <init> block"),
        ("0 0 3 2", "0 0 3 5", "<init> block"),
        ("<wgt id='up'> +2.0e+00 </wgt></rwgt>\n</event>\n</Les", "</rwgt></event></Les", "list of weights"),
        ("</event>\n<event", "<event", "closing tag"),
        (TEXT[len(HEADER) : -20], "", "holds no events"),
    ],
    ids=range(22),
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


def made(events, idwtup=-4, stated=(5.0,), header="", further=""):
    """A file of events given as (process, weight). Its processes are numbered from 1."""
    processes = "".join(f"{value} 0 1 {number}\n" for number, value in enumerate(stated, 1))
    init = f"<init>\n2212 2212 4000 4000 0 0 0 0 {idwtup} {len(stated)}\n{processes}</init>\n"
    event = EVENT.replace("<rwgt><wgt id='up'> +2.0e+00 </wgt></rwgt>", further)
    body = "".join(event.replace("1 WEIGHT", f"{process} {weight!r}") for process, weight in events)
    return f'<LesHouchesEvents version="3.0">\n<header>\n{header}\n</header>\n{init}{body}</LesHouchesEvents>\n'


@pytest.mark.parametrize(
    ("idwtup", "header", "expected"),
    [
        (1, "", (4.0, 12.0)),
        (-2, "", (70.0, 30.0)),
        (3, "", (50.0, 50.0)),
        (-4, "", (3.0, 3.0)),
        (-4, "  sum = event_norm ! average or sum", (50.0, 50.0)),
    ],
)
def test_idwtup_says_what_cross_section_each_process_has(read, idwtup, header, expected):
    events = [(1, 2.0), (2, 12.0), (1, 11.0), (1, -1.0)]
    weights = read(made(events, idwtup, (70.0, 30.0), header))["events"]["weight"] / len(events)
    assert (weights[[0, 2, 3]].sum(), weights[1]) == pytest.approx(expected)
    assert weights[[2, 3]] / weights[0] == pytest.approx([5.5, -0.5])


@pytest.mark.parametrize(("stated", "expected"), [(800.0, 800.0), (-1.0, None)])
def test_unit_weights_are_not_taken_for_one_picobarn(tmp_path, stated, expected):
    (path := tmp_path / "unit.lhe").write_text(made([(1, 1.0)] * 3, 4, (stated,)))
    weights = concatenate(file := LHEFile(path))["events"]["weight"]
    assert file.census.cross_section == expected and weights.mean() == (expected or 1.0)


def test_each_concatenated_job_is_read_under_its_own_header(read):
    first = made([(1, 1.0)] * 3, 3, (100.0,), further="<wgt id='a'>2</wgt><wgt id='b'>3</wgt>")
    second = made([(1, 104.0)], 4, (1.0,), further="<wgt id='b'>312</wgt><wgt id='a'>208</wgt>")
    batch = read(gzip.compress(first.encode()) + gzip.compress(second.encode()))
    assert batch["events"]["weight"].tolist() == [100.0, 100.0, 100.0, 104.0]
    assert batch["events"]["number"].tolist() == [0, 1, 2, 3]
    assert batch["variations"].rows.tolist() == [(2.0, 3.0)] * 4


JOB = made([(1, 1.0)] * 20, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JOB + JOB.replace("5.0 0 1", "7.0 0 1"), r"different samples.*5 pb and 7 pb"),
        (JOB + JOB.replace("-11  1", "-13  1"), "different samples"),
        (JOB + JOB.replace("4000 4000", "6500 6500"), "different beams"),
        (JOB + JOB.replace("</event>", "<weights>1</weights></event>"), "only some have the variation 'lhe_1'"),
        (JOB.replace("</LesHouchesEvents>", "") + JOB, "cut short"),
        (JOB + JOB[:60], "cut short"),
    ],
    ids=range(6),
)
def test_concatenated_files_that_are_not_whole_jobs_of_one_sample_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("header", "further", "columns"),
    [
        ("", "<weights> 4 6\n8 </weights>", ["1", "2", "3"]),
        ("<weight id='a'/><weight id='b c'/><weightinfo name='d.5'/>", "<weights>4 6 8</weights>", ["a", "b c", "d.5"]),
        ("", "<wgt id='a/b'>4</wgt><wgt id=\"a_b\">6</wgt><wgt>8</wgt>", ["a_b#1", "a_b#2", "#3"]),
        ("", "<wgt id=7>4</wgt><weight name='x&lt;1'>6D0</weight><weights>8</weights>", ["7", "x<1", "1"]),
    ],
    ids=range(4),
)
def test_every_further_weight_is_kept(read, header, further, columns):
    table = read(made([(1, 2.0), (1, -4.0)], header=header, further=further))["variations"]
    assert list(table.columns) == [f"lhe_{column}" for column in columns]
    assert table.rows.tolist() == [(2.0, 3.0, 4.0), (-1.0, -1.5, -2.0)]


def test_a_further_weight_can_be_named_as_the_nominal_one(read):
    text = made([(1, 2.0)], further="<wgt id='full'>8</wgt><wgt id='up'>12</wgt>")
    batch = read(text, nominal_weight="full")
    assert batch["events"]["weight"].tolist() == [8.0]
    assert (batch["variations"]["lhe_XWGTUP"], batch["variations"]["lhe_up"]) == (0.25, 1.5)
    with pytest.raises(InputError, match="unknown weight 'ful'; the nearest is 'full'"):
        read(text, nominal_weight="ful")


@pytest.mark.parametrize(
    ("text", "scheme"),
    [
        (made([(1, 2.0)], header=" 1   = ickkw ! 0 no matching, 1 MLM"), "MLM"),
        (made([(1, 2.0)], header="<![CDATA[\n  3\t= ICKKW\r\n]]>"), "FxFx"),
        (made([(1, 2.0)], header="4 = ickkw"), "UNLOPS"),
        (made([(1, 2.0)], header="0 = ickkw\n3d1 = ktdurham"), "CKKW-L"),
        (made([(1, 2.0)], header="-1 = ktdurham\n30.0 = ptlund"), "CKKW-L"),
        (made([(1, 2.0)], further="<clustering></clustering>"), "MLM"),
        (made([(1, 2.0)] * 2).replace("npLO", 'npNLO=" 0 " a', 1).replace("npLO", 'npNLO=" 1 " a'), "FxFx"),
    ],
    ids=range(7),
)
def test_a_sample_for_jet_merging_is_refused(read, text, scheme):
    with pytest.raises(InputError, match=f"{scheme} .*merging.*shower it elsewhere and bring the HepMC"):
        read(text)


def test_a_card_that_switches_merging_off_is_believed(read):
    card = "# 1 = ickkw\n 0 = ickkw ! 1 = ickkw for MLM\n -1.0 = ktdurham\n 20 = xqcut"
    assert len(read(made([(1, 2.0)], header=card, further="<clustering/>"))["events"]) == 1


@settings(max_examples=30)
@given(st.lists(st.floats(2.0, 1e6), min_size=1, max_size=4), st.lists(st.floats(-1e3, 1e3), min_size=1, max_size=4))
def test_weights_are_those_that_pylhe_reads(tmp_path_factory, weights, further):
    header = "".join(f"<weight id='w.{place}'>?</weight>" for place in range(len(further)))
    tags = "".join(f"<wgt id='w.{place}'> {value:.6f} </wgt>\n" for place, value in enumerate(further))
    path = tmp_path_factory.getbasetemp() / "drawn.lhe"
    events = [(1, weight) for weight in weights]
    path.write_text(made(events, header=f"<initrwgt>{header}</initrwgt>", further=f"<rwgt>{tags}</rwgt>"))
    batch = concatenate(LHEFile(path))
    for place, event in enumerate(pylhe.LHEFile.fromfile(path).events):
        weight = batch["events"]["weight"][place]
        assert weight == pytest.approx(event.eventinfo.weight, rel=1e-14)
        ours = {name[4:]: weight * batch["variations"][name][place] for name in batch["variations"].columns}
        assert ours == pytest.approx(event.weights, rel=1e-6)


@pytest.mark.parametrize("process", ["hvq", "Zj"])
def test_powhegs_files_have_the_cross_section_of_their_weights(reference, process):
    path = reference.parent / "public" / f"pylhe-testfile-powheg-box-v2-{process}.lhe"
    weights = [event.eventinfo.weight for event in pylhe.LHEFile.fromfile(path).events]
    np.testing.assert_allclose(concatenate(file := LHEFile(path))["events"]["weight"], weights)
    assert file.census.cross_section == pytest.approx(np.mean(weights))
