"""`with counterd.recording():`"""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import counterd
from counterd.collectors import processes

CELL = """
import linecache, time, counterd
def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end: sum(range(99_999))
name, cell = "/tmp/ipykernel_7/123.py", "while time.process_time() < end: sum(range(99_999))  # <hot>"
linecache.cache[name] = len(cell), None, [cell], name  # as IPython does
spin(0.8)
with counterd.recording(name="cell", sample_rate=500) as block:
    end = time.process_time() + 0.5
    exec(compile(cell, name, "exec"))
spin(0.1)
print(block._repr_html_())
"""


def run(code, folder):
    command = [sys.executable, "-W", "error", "-c", textwrap.dedent(code)]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, start_new_session=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_only_the_block_is_recorded_and_a_cells_line_is_quoted(tmp_path):
    assert "sum(range(99_999))  # &lt;hot&gt;" in run(CELL, tmp_path)
    verdict = counterd.classify(tmp_path / "job.db")
    assert (verdict.name, verdict.finished) == ("cell", True)
    assert 0.45 < verdict.cpu_seconds < 0.75
    assert ("/tmp/ipykernel_7/123.py", 1) in [line[:2] for line in verdict.lines]
    assert "spin" not in [line.function for line in verdict.lines]


@pytest.mark.parametrize(
    "imports",
    [
        "from counterd import recording",
        "import counterd.recording.loop; from counterd import recording",
        "import counterd; counterd.recording; import counterd.jobs; recording = counterd.recording",
    ],
)
def test_the_name_is_the_function_whatever_was_imported(imports, tmp_path):
    code = f"{imports}\nimport counterd.recording.loop\nwith recording() as block: pass\n"
    assert run(
        f"{code}print(block.verdict.path, counterd.recording.loop.__name__)", tmp_path
    ).split() == [
        "job.db",
        "counterd.recording.loop",
    ]


def test_ctrl_c_reaches_the_caller_who_keeps_the_record_and_a_forked_child_leaves_it_alone(
    tmp_path,
):
    code = """
        import os, signal, counterd
        try:
            with counterd.recording() as block:
                if child := os.fork():
                    os.waitpid(child, 0)
                    os.killpg(0, signal.SIGINT)
                    while True: pass
            os._exit(0)
        except KeyboardInterrupt:
            print(block.verdict.finished)
    """
    assert run(code, tmp_path) == "True\n"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"output": "precious"}, "force=True"),
        ({"interval": 0}, "interval"),
        ({"gpu": "trace"}, "counterd.record"),
    ],
)
def test_bad_input_is_an_error_before_the_block_and_leaves_nothing(
    tmp_path, monkeypatch, options, words
):
    def held():
        return len([*Path("/proc/self/fd").iterdir()]), processes.children(
            os.getpid(), [os.getpid()]
        )

    monkeypatch.chdir(tmp_path)
    (tmp_path / "precious").write_text("text")
    before = held()
    with pytest.raises(counterd.CounterdError, match=words), counterd.recording(**options):
        pytest.fail("the block ran")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["text"]
    assert held() == before


def test_there_is_no_verdict_inside_the_block(tmp_path):
    with (
        pytest.raises(counterd.CounterdError, match="once the block has ended"),
        counterd.recording(tmp_path) as block,
    ):
        _ = block.verdict
    assert block.verdict.path == str(tmp_path / "job.db")
