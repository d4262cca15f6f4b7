"""Frames read from outside, against what each Python says of itself."""

import os
import random
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import counterd
from counterd.collectors import processes
from counterd.collectors.python import codes
from counterd.collectors.python.interpreter import CUT, find_interpreter
from counterd.collectors.python.pointers import LivePointer
from tests.python.running import code_of, wait_until_reading
from tests.run.sandbox import forbid

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")


def test_frames_of_every_kind_are_as_python_gives_them(python, start):
    job = start(
        python,
        """
        class Größe:
            def __init__(self, holds):
                if holds:
                    self.行列()
            def 行列(self):
                return sorted([1], key=lambda _: [x for x in numbers()])
        def numbers():
            yield 1
            exec(compile("\\n" * 700 + "inner(\\n)", "made/../🐍.py", "exec"))
        def inner():
            try:
                coroutine().send(None)
            finally:
                pass
        async def coroutine():
            HOLD
        for n in range(500):
            Größe(n == 499)
        """,
    )
    _, tid, frames = job.held()
    assert job.interpreter().frames(tid) == frames
    assert any(frame.file.endswith("/🐍.py") and frame.line == 701 for frame in frames)


def test_each_thread_has_its_own_frames_and_a_native_one_has_none(python, start):
    job = start(
        python,
        """
        import ctypes
        def work(depth):
            if depth:
                return work(depth - 1)
            HOLD
        libc = ctypes.CDLL(None)
        libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)
        for depth in range(3):
            threading.Thread(target=work, args=[depth]).start()
        HOLD
        """,
    )
    held = {tid: frames for _, tid, frames in (job.held() for _ in range(4))}
    (native,) = set(processes.threads(job.pid)) - held.keys()
    interpreter = job.interpreter()
    for _ in range(2):
        assert {tid: interpreter.frames(tid) for tid in [native, *held]} == {native: [], **held}


def test_a_native_thread_is_followed_into_python(python, start):
    job = start(
        python,
        """
        import ctypes, signal
        @ctypes.CFUNCTYPE(None, ctypes.c_int)
        def handle(_):
            HOLD
        libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
        libc.signal(signal.SIGUSR1, handle)
        libc.pthread_create(ctypes.byref(thread), None, libc.pause, None)
        HOLD
        libc.pthread_kill(thread, signal.SIGUSR1)
        signal.pause()
        """,
    )
    job.held()
    (native,) = set(processes.threads(job.pid)) - {job.pid}
    interpreter = job.interpreter()
    assert interpreter.frames(native) == []
    job.go_on()
    assert job.held()[1:] == (native, interpreter.frames(native))


def test_a_forked_child_is_read_and_a_worker_loses_its_parents_frames(python, start):
    job = start(
        python,
        """
        import multiprocessing
        def work():
            HOLD
        if os.fork() == 0:
            work()
        multiprocessing.get_context("fork").Process(target=work).start()
        os.wait()
        """,
    )
    child, worker = sorted((job.held() for _ in range(2)), key=lambda held: len(held[2]))
    assert job.interpreter(child[0]).frames(child[1]) == child[2]
    frames = job.interpreter(worker[0]).frames(worker[1])
    assert frames == worker[2][-3:]
    assert frames[0].function.endswith("_bootstrap")


def test_a_process_in_a_pid_namespace_is_read(python, start):
    prefix = ["unshare", "--pid", "--fork"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("cannot make a pid namespace")
    job = start(python, "HOLD", prefix)
    _, inner_tid, frames = job.line()
    (pid,) = processes.children(job.pid, [job.pid])
    wait_until_reading(pid, pid)
    assert inner_tid == 1
    assert [list(frame) for frame in job.interpreter(pid).frames(pid)] == frames


def test_a_deep_stack_keeps_its_innermost_frames_and_says_so(python, start):
    source = """
        def down(depth):
            if depth:
                return down(depth - 1)
            HOLD
        for depth in (126, 127, 900):
            down(depth)
        """
    job = start(python, source)
    for outside in ([], [CUT], [CUT]):
        _, tid, frames = job.held()
        assert job.interpreter().frames(tid) == outside + frames[-128:]
        job.go_on()


def test_code_at_a_reused_address_is_read_anew_and_the_cache_stays_small(
    python, start, monkeypatch
):
    monkeypatch.setattr(codes, "_MOST_CODES", 0)
    job = start(
        python,
        """
        kept = []
        for n in range(100):
            exec("\\n" * n + f"def f{n}(): HOLD")
            function = globals().pop(f"f{n}")
            function()
            kept += [function] * (n % 2)
            del function
        """,
    )
    interpreter = None
    for _ in range(100):
        _, tid, frames = job.held()
        interpreter = interpreter or job.interpreter()
        assert interpreter.frames(tid) == frames
        job.go_on()
    assert len(interpreter._codes._by_start) <= 32


def test_a_busy_program_is_caught_in_its_briefest_calls_and_gives_only_its_own_frames(
    python, start
):
    job = start(
        python,
        """
        def leaf(x):
            return x + 1
        def numbers():
            for n in range(50):
                yield leaf(n)
        def outer():
            return sum(numbers())
        HOLD
        while True:
            outer()
        """,
    )
    job.held()
    interpreter = job.interpreter()
    job.go_on()
    whole, functions = ["<module>", "outer", "numbers", "leaf"], []
    while functions != whole:
        frames = [frame for frame in interpreter.frames(job.pid) or () if frame != CUT]
        assert all(frame.file.endswith("job.py") and frame.line < 25 for frame in frames)
        functions = [frame.function for frame in frames]


@needs_compiler
def test_a_samples_registers_give_the_line_that_the_thread_has_since_left(python, start, tmp_path):
    helper = Path(__file__).with_name("registers.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", tmp_path / "registers.so", helper], check=True)
    job = start(
        python,
        """
        import ctypes
        sample = ctypes.CDLL("./registers.so").print_frames
        def brief():
            HOLD
            sample()
            HOLD
        def main():
            brief()
            sample()
            HOLD
        main()
        """,
    )

    def hints():
        return next(rest for address, *rest in job.line() if interpreter.evaluates(address - 1))

    _, tid, first = job.held()
    interpreter = job.interpreter()
    assert interpreter.frames(tid) == first
    job.go_on()
    in_brief, sampled = hints(), [*first[:-1], first[-1]._replace(line=first[-1].line + 1)]
    assert job.held()[2] == interpreter.frames(tid) != sampled
    assert interpreter.frames(tid, *in_brief) == sampled
    job.go_on()
    in_main, now = hints(), job.held()[2]
    assert interpreter.frames(tid, *in_brief) == sampled  # though `brief` has returned
    assert interpreter.frames(tid, *in_main) == [now[0], now[1]._replace(line=now[1].line - 1)]
    assert interpreter.frames(tid, [1, 1 << 63]) == now


def test_a_recording_gives_a_long_call_to_its_own_line(python, tmp_path, perf_events):
    """In some builds, a register then still points into the line before."""
    (tmp_path / "job.py").write_text(
        "import time\n"
        "def work(numbers):\n"
        "    for _ in range(8):\n"
        "        numbers[::-1]; -1 in numbers\n"
        "numbers = [0] * 200_000\n"
        "while time.process_time() < 0.4: work(numbers)\n"
    )
    first, *others = counterd.record(
        [python, tmp_path / "job.py"], tmp_path / "job.db", sample_rate=500
    ).lines
    assert first.line == 4
    assert all(line.share < first.share / 5 for line in others if line.line == 3)


@pytest.mark.parametrize("is_read_in_time", [True, False])
@pytest.mark.parametrize(
    "samples",  # each with its true line, and the line that each position points to
    [
        [("b", {1: "a", 9: "b"})],
        [("a", {9: "a"}), ("b", {1: "a", 9: "b"})],
        [("a", {9: "a"}), ("a", {9: "a"}), ("b", {1: "b", 9: "a"}), ("c", {9: "c"})],
    ],
)
def test_stale_pointers_seldom_win(samples, is_read_in_time):
    live, chance, right = LivePointer(), random.Random(0), 0
    for _ in range(3000):
        line, candidates = chance.choice(samples)
        read = line if is_read_in_time else chance.choice(samples)[0]
        right += candidates.get(live.choose(candidates, read), read) == line
    assert right > (2990 if is_read_in_time else 2850)
    assert live.choose({5: "a"}, "b") is live.choose({}, "b") is None


def test_a_process_that_has_ended_gives_none(start):
    job = start(sys.executable, "HOLD")
    job.held()
    interpreter = job.interpreter()
    assert interpreter.frames(job.pid)
    job.stop()
    assert interpreter.frames(job.pid) is None


def test_other_programs_have_no_interpreter(tmp_path):
    program = shutil.copy(shutil.which("cat"), tmp_path / "python3.11")
    for name in ("cat", program):
        with subprocess.Popen([name], stdin=subprocess.PIPE) as other:
            wait_until_reading(other.pid, other.pid)
            assert find_interpreter(other.pid, code_of(other.pid)) is None


@pytest.mark.parametrize("version", ["3.8", "3.14t"])
def test_an_old_or_free_threaded_python_is_declined(version, pythons, start):
    if not (pythons / version).exists():
        pytest.skip(f"Python {version} is not installed")
    job = start(pythons / version / "bin/python3", "HOLD")
    job.held()
    assert job.interpreter() is None


@needs_compiler
def test_a_program_that_embeds_python_is_read_also_before_it_starts_it(start, tmp_path):
    library = Path(sysconfig.get_config_var("LIBDIR"), sysconfig.get_config_var("INSTSONAME"))
    if ".so" not in library.name or not library.exists():
        pytest.skip("this Python has no shared library")
    (tmp_path / "host.c").write_text(
        """
        #include <unistd.h>
        extern char PyCode_Type[];
        int Py_BytesMain(int, char **);
        int main(int count, char **words) {
            char byte = PyCode_Type[0]; // which the linker then copies into this program
            return read(0, &byte, 1) == 1 ? Py_BytesMain(count, words) : byte;
        }
        """
    )
    link = [library, f"-Wl,-rpath,{library.parent}"]
    subprocess.run(
        ["cc", "-no-pie", "-fno-pic", "host.c", *link, "-o", "host"], cwd=tmp_path, check=True
    )
    job = start(tmp_path / "host", "HOLD", ["env", f"PYTHONHOME={sys.base_prefix}"])
    wait_until_reading(job.pid, job.pid)
    interpreter = job.interpreter()
    assert interpreter.frames(job.pid) == []
    job.go_on()
    assert job.held()[2] == interpreter.frames(job.pid)


def test_frames_are_read_where_a_container_forbids_process_vm_readv(tmp_path):
    reader = f"""if True:
        import pathlib, sys
        from tests.python.running import Running
        job = Running([sys.executable], "HOLD", pathlib.Path({str(tmp_path)!r}))
        assert job.held()[2] == job.interpreter().frames(job.pid)
    """
    number = {"x86_64": 310, "aarch64": 270}[os.uname().machine]
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", reader], cwd=root, preexec_fn=forbid(number), check=True)
