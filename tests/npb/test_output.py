import pytest

from counterd.npb.output import Result, format_output, read_output
from counterd.npb.problems import CLASSES, KERNELS, NpbError, demand
from counterd.npb.programs import official_program

BLOCK = """
 MG Benchmark Completed.
 Class           =                        A
 Size            =           256x 256x 256
 Time in seconds =                     1.25
 Total processes =                        4
 Active processes=                        4
 Mop/s total     =               0.3114D+04
 Verification    =               SUCCESSFUL
"""
EXPECTED = Result("mg", "A", True, 1.25, 3114, None, 4)


@pytest.mark.parametrize("tag", ["", "[1,0]<stdout>:", "0: "])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_launchers_tags_and_line_ends_change_nothing(tag, newline):
    assert read_output(newline.join(tag + line for line in BLOCK.splitlines())) == EXPECTED


def test_unsuccessful_is_not_successful():
    assert not read_output(BLOCK.replace("  SUCCESSFUL", "UNSUCCESSFUL")).verified


@pytest.mark.parametrize("time", ["0.00", "************", "NaN"])
def test_a_time_that_was_not_measured_is_missing(time):
    assert read_output(BLOCK.replace("1.25", time)).seconds is None


def test_output_that_is_cut_short_says_so():
    with pytest.raises(NpbError, match="cut short"):
        read_output(BLOCK[: BLOCK.index(" Verification")])
    with pytest.raises(NpbError, match="no 'Benchmark Completed'"):
        read_output("Segmentation fault")


def test_our_own_output_reads_back():
    result = Result("is", "W", False, 0.0125, 838.86, 2)
    assert read_output(format_output(result)) == result


def test_real_output_is_read_and_agrees_with_our_operation_counts(corpus):
    files = sorted((corpus / "formats" / "npb").glob("*.txt"))
    assert files
    for file in files:
        kernel, size_class, build = file.stem.split(".")
        result = read_output(file.read_text())
        assert result[:3] == (kernel, size_class, True)
        assert result.processes == (int(build[0]) if "ranks" in build else None)
        if kernel in KERNELS and size_class in CLASSES and result.seconds:
            seconds = demand(kernel, size_class).operations / result.mops / 1e6
            assert seconds == pytest.approx(result.seconds, abs=0.006)


def test_programs_are_found_under_old_and_new_names(tmp_path):
    for name in ("cg.A.x", "ep.A", "bt.A.4", "bt.A.9"):
        (tmp_path / name).touch(0o755)
    assert official_program(tmp_path, "cg", "A", 4).name == "cg.A.x"
    assert official_program(tmp_path, "ep", "A").name == "ep.A"
    assert official_program(tmp_path, "bt", "A", 9).name == "bt.A.9"
    assert official_program(tmp_path, "cg", "B") is None
