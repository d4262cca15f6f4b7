"""Compiled programs lead to their own lines."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import counterd
from benchmarks.node_rig import Rig, until
from counterd.collectors.cgroup import hierarchies
from counterd.report.terminal import verdict_text
from counterd.store.reader import read_jobs
from counterd.verdict.stacks import timed_stacks

pytestmark = pytest.mark.usefixtures("perf_events")

IN_A_LIBRARY = """
    #include <stdlib.h>
    #include <string.h>
    #include <time.h>
    volatile size_t sink;
    static char text[1 << 16];
    static inline void measure(void) {
        for (int i = 0; i < 1000; i++) sink += strlen(text + sink % 2);  // hot
    }
    __attribute__((noinline)) void work(void) {
        char secret[64];
        for (int i = 0; i < 63; i++) ((volatile char *)secret)[i] = "KEY"[i % 3] + 1;
        measure();
        sink += secret[sink % 60];
    }
    int main(void) {
        memset(text, 'a', sizeof text - 1);
        while (clock() < 0.5 * CLOCKS_PER_SEC) work();
    }"""
TEMPLATES = """
    #include <algorithm>
    #include <ctime>
    #include <vector>
    namespace grid { template <class T> __attribute__((noinline)) void order(std::vector<T> &v) {
        std::sort(v.begin(), v.end());  // hot
    } }
    int main() {
        std::vector<unsigned> v(50000);
        for (unsigned x = 1; std::clock() < 0.5 * CLOCKS_PER_SEC; grid::order(v))
            for (auto &each : v) each = x = x * 1664525 + 1013904223;
    }"""
LARGE_FRAMES = """
    module heat
    contains
      recursive subroutine sweep(total)
        real(8) :: total, a(40000)
        call random_number(a)  ! hot
        total = total + a(7)
      end subroutine
    end module
    program main
      use heat
      real(8) :: total = 0, now = 0
      do while (now < 0.5)
        call sweep(total)
        call cpu_time(now)
      end do
      if (total < 0) print *, total
    end program"""
RUST = """
    #[inline(never)]
    fn order(v: &mut Vec<u32>) {
        v.sort(); // hot
    }
    fn main() {
        let (mut v, mut x) = (vec![0u32; 100000], 1u32);
        let start = std::time::Instant::now();
        while start.elapsed().as_millis() < 900 {
            for each in v.iter_mut() { x = x.wrapping_mul(1664525).wrapping_add(1); *each = x; }
            order(&mut v);
        }
        std::process::exit((v[0] == 7) as i32);
    }"""


def complete_share(path):
    stacks = timed_stacks(read_jobs(path)[0])
    return sum(s.seconds for s in stacks if not s.is_cut) / sum(s.seconds for s in stacks)


@pytest.mark.parametrize(
    ("name", "text", "flags", "function"),
    [
        ("a.c", IN_A_LIBRARY, ["-O2", "-g"], "measure"),
        ("a.c", IN_A_LIBRARY, ["-O0", "-g", "-no-pie", "-Wl,--build-id=none"], "measure"),
        ("a.cpp", TEMPLATES, ["-O2", "-g"], "grid::order<unsigned int>"),
        ("a.f90", LARGE_FRAMES, ["-O2", "-g", "-fno-inline"], "heat::sweep"),
        ("a.rs", RUST, ["-O", "-g"], "a::order"),
    ],
    ids=["c", "fixed-address", "c++", "fortran", "rust"],
)
def test_time_in_a_library_goes_to_the_line_that_called(
    program, recorded, marked, tmp_path, name, text, flags, function
):
    source, command = program(name, text, *flags)
    first = recorded(command).lines[0]
    assert first[:3] == (str(source), marked(source, " hot"), function)
    assert first.share > 0.6
    # A frame that is larger than the copy can be read only while the job holds still.
    assert complete_share(tmp_path / "job.db") > (0.2 if text is LARGE_FRAMES else 0.8)


def test_the_file_holds_the_lines_and_nothing_of_the_stack(program, recorded, tmp_path):
    source, (binary,) = program("a.c", IN_A_LIBRARY, "-O2", "-g")
    lines = recorded([binary]).lines
    source.unlink()
    binary.unlink()
    assert lines and counterd.classify(tmp_path / "job.db").lines == lines
    assert b"LFZLFZ" not in (tmp_path / "job.db").read_bytes()
    stacks = timed_stacks(read_jobs(tmp_path / "job.db")[0])
    functions = [frame.function for frame in max(stacks, key=lambda s: s.seconds).frames]
    assert functions[:2] == ["a", "_start"] and functions[-4:-1] == ["main", "work", "measure"]


def test_lines_that_run_and_lines_that_wait_in_one_program(program, recorded, marked):
    text = IN_A_LIBRARY.replace("work();", "work();\n        usleep(500000);  // waits")
    source, command = program("a.c", "    #include <unistd.h>" + text, "-O2", "-g")
    lines = {each.line for each in recorded(command).lines[:2]}
    assert lines == {marked(source, " hot"), marked(source, " waits")}


def test_time_in_the_kernel_goes_to_the_line_that_calls(program, recorded, marked, tmp_path):
    source, command = program(
        "a.c",
        """
        #include <fcntl.h>
        #include <time.h>
        #include <unistd.h>
        int main(void) {
            while (clock() < 1.2 * CLOCKS_PER_SEC)
                for (int i = 0; i < 1000; i++) close(open("/proc/self/../self/stat", O_RDONLY));  // hot
        }""",
        "-O2",
        "-g",
    )
    as_recorded = recorded(command)
    with closing(sqlite3.connect(tmp_path / "job.db")) as file, file:  # as coarse accounting may
        file.execute("UPDATE usage SET system_us = system_us + user_us, user_us = 0")
        file.execute("DELETE FROM facts WHERE key = 'verdict'")
    for first, *_ in (as_recorded.lines, counterd.classify(tmp_path / "job.db").lines):
        assert (first.line, first.label) == (marked(source, " hot"), "kernel") and first.share > 0.5


def test_page_faults_do_not_go_to_a_line_that_only_computes(program, recorded, marked):
    source, command = program(
        "a.c",
        """
        #include <stdlib.h>
        #include <sys/prctl.h>
        #include <time.h>
        int main(void) {
            double x = clock(), computing = 0;
            prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
            while (clock() < 1.5 * CLOCKS_PER_SEC) {
                clock_t began = clock();
                volatile char *fresh = malloc(1 << 26);
                for (int i = 0; i < 1 << 26; i += 64) fresh[i] = 1;
                free((char *)fresh);
                for (clock_t until = 2 * clock() - began; clock() < until;)
                    for (int i = 0; i < 99999; i++) x = x / 1.0001 + 1;  // half
            }
            return x < 0;
        }""",
        "-O2",
        "-g",
    )
    shares = {each.line: each.share for each in recorded(command).lines}
    assert shares[marked(source, " half")] == pytest.approx(0.5, abs=0.2)


def test_a_copy_goes_to_the_line_that_copies_not_to_the_class(program, recorded, marked):
    source, command = program(
        "a.cpp",
        """
        #include <ctime>
        #include <vector>
        struct Grid { std::vector<double> cells, edges; };
        __attribute__((noipa)) double first(Grid grid) { return grid.cells[0]; }
        int main() {
            Grid grid{std::vector<double>(9999), {}};
            while (clock() < CLOCKS_PER_SEC / 2)
                for (int i = 0; i < 999; i++) first(grid);  // hot
        }""",
        "-O2",
        "-g",
    )
    assert recorded(command).lines[0].line == marked(source, " hot")


@pytest.mark.parametrize("flags", [(), ("-g", "-gsplit-dwarf")], ids=["none", "split"])
def test_without_debug_information_the_function_is_named(program, recorded, flags):
    verdict = recorded(program("a.cpp", TEMPLATES, "-O2", *flags)[1])
    assert verdict.lines[0][:3] == (None, None, "grid::order<unsigned int>")
    assert verdict_text(verdict).count("compile it with -g") == 1


def test_without_the_reader_of_lines_its_package_is_named(program, recorded, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['symbolic'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    text = verdict_text(recorded(program("a.cpp", TEMPLATES, "-O2", "-g")[1]))
    assert "symbolic" in text and "-g" not in text


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_separate_debug_file(program, recorded, marked, tmp_path, build_id):
    source, (binary,) = program("a.cpp", TEMPLATES, "-O2", "-g", f"-Wl,--build-id={build_id}")
    subprocess.run(["objcopy", "--only-keep-debug", "a", "a.debug"], cwd=tmp_path, check=True)
    subprocess.run(["objcopy", "-S", "--add-gnu-debuglink=a.debug", "a"], cwd=tmp_path, check=True)
    verdict = recorded([binary])
    assert verdict.lines[0].line == marked(source, " hot")
    assert verdict.hotspots[0].function


def test_a_rebuilt_program_lends_no_lines(program, recorded):
    other = program("b.cpp", TEMPLATES, "-O2", "-g")[1][0]
    binary = program("a.c", IN_A_LIBRARY, "-O2", "-g")[1][0]
    verdict = recorded(["sh", "-c", f"{binary}; mv {other} {binary}"])
    assert not verdict.lines


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="only x86-64 is decoded")
@pytest.mark.parametrize(
    ("flag", "callers"), [("-g", ["main", "work"]), ("-s", ["[stack cut]", "[a]"])]
)
def test_code_without_tables_is_followed_from_its_start_or_cut(
    program, recorded, tmp_path, flag, callers
):
    recorded(program("a.c", IN_A_LIBRARY, "-O2", "-fno-asynchronous-unwind-tables", flag)[1])
    longest = max(timed_stacks(read_jobs(tmp_path / "job.db")[0]), key=lambda s: s.seconds)
    assert [f.function for f in longest.frames[:-1] if f.function != "measure"][-2:] == callers
    assert longest.is_cut == (flag == "-s")


@pytest.mark.parametrize("is_foreign", [False, True])
def test_generated_code_is_named_by_the_users_own_map(program, recorded, is_foreign):
    if os.uname().machine != "x86_64" or (is_foreign and os.getuid()):
        pytest.skip("needs x86-64, and root to give a file away")
    _, command = program(
        "a.py",
        f"""
        import ctypes, mmap, os, time
        page = mmap.mmap(-1, 4096, prot=7, flags=mmap.MAP_PRIVATE)
        page.write(bytes.fromhex("b900000001 ffc9 75fc c3"))
        address = ctypes.addressof(ctypes.c_char.from_buffer(page))
        with open(name := f"/tmp/perf-{{os.getpid()}}.map", "w") as file:
            print(f"{{address:x}} 10 count down", file=file)
        if {is_foreign}: os.chown(name, 12345, 12345)
        os.symlink(name, "map")
        while time.process_time() < 0.5: ctypes.CFUNCTYPE(None)(address)()""",
    )
    verdict = recorded(command)
    (command[1].parent / "map").resolve().unlink()
    assert verdict.hotspots[0].function == (None if is_foreign else "count down")


@pytest.mark.parametrize(
    ("command", "way_out"),
    [
        ("head -c 20M /dev/urandom | gzip -9", "in gzip: install its debug symbols"),
        (
            r"yes $(printf %060dx1 0) | head -n 100000 | grep -P '0.*0.*0.*x\d\d'",
            "in generated code: node names them",
        ),
    ],
)
def test_code_without_names_says_how_to_get_them(recorded, command, way_out):
    verdict = recorded(["sh", "-c", f"{command} > /dev/null; true"])
    if verdict.hotspots[0].function:
        pytest.skip("the program has its symbols here")
    assert way_out in verdict_text(verdict)


def test_time_by_program_and_by_thread(program, recorded):
    burn = "import sys, time\nwhile time.process_time() < float(sys.argv[1]): sum(range(9999))"
    first, second = (program(name, burn)[0] for name in ("first.py", "second.py"))
    verdict = recorded(
        ["sh", "-c", f"{sys.executable} {first} 0.9 | {sys.executable} {second} 0.3"]
    )
    shares = {each.name.split()[-1]: each.share for each in verdict.processes}
    assert shares["first.py"] == pytest.approx(0.75, abs=0.12)
    assert shares["second.py"] == pytest.approx(0.25, abs=0.12)
    assert verdict.threads[0].cpu_seconds == pytest.approx(0.9, abs=0.2)


@pytest.mark.skipif(not shutil.which("perl"), reason="needs Perl")
def test_another_interpreters_share(recorded):
    verdict = recorded(["perl", "-e", "while ((times)[0] < 0.5) { $x += $_ for 1..99999 }"])
    assert verdict.interpreter.language == "Perl" and verdict.interpreter.share > 0.8


def test_the_daemon_stores_offsets_and_the_owner_names_them(program, marked, tmp_path):
    if os.getuid() or "" not in hierarchies():
        pytest.skip("needs root and cgroup version 2")
    source, command = program(
        "a.c",
        """
        #include <time.h>
        volatile double x = 1;
        int main(void) {
            while (clock() < 5.0 * CLOCKS_PER_SEC)
                for (int i = 0; i < 1000000; i++) x = x / 1.0001 + 1;  // hot
        }""",
        "-O2",
        "-g",
    )
    with Rig(tmp_path) as rig:
        rig.start()
        sleeper = rig.launch("asleep", "sleep", "600")
        rig.launch("busy", *command).wait()
        rig.remove("busy")
        (path,) = until(lambda: rig.files("busy"))
        sleeper.kill()
        sleeper.wait()
        rig.remove("asleep")
        (asleep,) = read_jobs(until(lambda: rig.files("asleep"))[0])
    assert not any(row[1] == "main" for row in read_jobs(path)[0].table("symbols"))
    assert counterd.classify(path).lines[0][:3] == (str(source), marked(source, " hot"), "main")
    assert [row[1:] for row in asleep.table("waits")] == [
        ("sleep", None, None, None, 0, None, None)
    ]
