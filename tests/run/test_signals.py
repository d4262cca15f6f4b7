"""Signals reach the job whatever the recorder is doing, and a shell can stop and continue it."""

import os
import pty
import select
import shlex
import signal
import subprocess
import sys

import pytest

from counterd.collectors import processes

PYTHON = shlex.quote(sys.executable)
RECORD = f"{PYTHON} -m counterd run -q --"
IDLE = "import os; print(os.getpid()); input(); print('on')"


def state(pid):
    status = processes.status(pid)
    return status.state if status else "Z"


def test_signals_are_passed_on_while_the_disk_hangs(start):
    hung = (
        "import time; from counterd.store.run_file import RunFile; from counterd.cli.main import main;"
        "import os; RunFile.commit = lambda _: (os.write(2, b'hung\\n'), time.sleep(600)); main()"
    )
    process = start(
        "import signal; signal.signal(15, lambda *_: print('told')); print(); signal.pause()",
        prefix=[sys.executable, "-c", hung, "run", "--"],
        stderr=subprocess.PIPE,
    )
    assert process.stderr.readline() == "hung\n"
    process.terminate()
    assert process.stdout.readline() == "told\n"


def test_queued_signals_all_arrive(start):
    process = start(
        "from signal import *; pthread_sigmask(SIG_BLOCK, [SIGRTMIN]); print()\n"
        "for _ in range(500): sigwaitinfo([SIGRTMIN])\n"
        "print(sigtimedwait([SIGRTMIN], 0.2))"
    )
    for _ in range(500):
        process.send_signal(signal.SIGRTMIN)
    assert process.stdout.read() == "None\n"


def test_sigkill_after_sigterm_ends_the_job_too(start):
    process = start(
        "import signal, time; signal.signal(15, lambda *_: print('not yet')); print(); time.sleep(600)"
    )
    process.terminate()
    assert process.stdout.readline() == "not yet\n"
    process.kill()
    assert process.stdout.read() == ""


@pytest.mark.parametrize("name", ["SIGTSTP", "SIGTTIN", "SIGTTOU"])
def test_we_stop_and_continue_with_the_job(start, eventually, name):
    # In a session of its own the group would be orphaned, and the kernel would drop the signal.
    process = start(IDLE, stdin=subprocess.PIPE, start_new_session=False, process_group=0)
    job = int(process.first_line)
    for continued in (process.pid, job):
        process.send_signal(signal.Signals[name])
        assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == signal.Signals[name]
        assert state(job) == "T"
        os.kill(continued, signal.SIGCONT)
        eventually(lambda: "T" not in (state(job), state(process.pid)))
    assert process.communicate("\n")[0] == "on\n"


class Terminal:
    """An interactive bash."""

    def __init__(self, folder):
        self._keyboard, terminal = pty.openpty()
        self._screen = b""
        self.shell = subprocess.Popen(
            ["setsid", "-c", "bash", "--norc", "--noediting", "-i"],
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
            cwd=folder,
            env={**os.environ, "PS1": "prompt>", "HISTFILE": "", "LC_ALL": "C"},
        )
        os.close(terminal)
        self.type("", "prompt>")

    def type(self, keys, *awaited):
        os.write(self._keyboard, keys.encode())
        for text in map(str.encode, awaited):
            while text not in self._screen:
                assert select.select([self._keyboard], [], [], 30)[0], (text, self._screen)
                self._screen += os.read(self._keyboard, 4096)
            self._screen = self._screen.partition(text)[2]

    def close(self):
        os.close(self._keyboard)
        self.shell.wait()


@pytest.fixture(params=["", RECORD], ids=["bare", "recorded"])
def typed(request, tmp_path):
    """Type a command into a terminal."""
    terminal = Terminal(tmp_path)

    def run(command, *awaited):
        terminal.type(f"{request.param} {command}\n", *awaited)
        return terminal

    yield run
    terminal.close()


def test_a_job_that_stops_itself_gives_the_prompt_back(typed):
    terminal = typed("sh -c 'kill -STOP $$; echo $((6 * 7)); exit 3'", "Stopped", "prompt>")
    terminal.type("fg; echo status $?\n", "42", "status 3")


def test_ctrl_z_lets_the_job_tidy_up_first(typed):
    code = (
        "import os, select, signal, time; say = lambda text: print(text.upper(), flush=True);"
        "signal.signal(signal.SIGTSTP, lambda *_: (time.sleep(0.2), say('tidy'), os.kill(os.getpid(), 19)));"
        # Python handles no signal that comes just before a read, until that returns.
        "say('ready'); any(select.select([0], [], [], 0.05)[0] for _ in range(9999)); say(input())"
    )
    terminal = typed(f'{PYTHON} -c "{code}"', "READY")
    terminal.type("\x1a", "TIDY", "Stopped", "prompt>")
    terminal.type("fg\nhello\n", "HELLO", "prompt>")


def test_a_background_job_that_reads_the_terminal_waits_for_fg(typed):
    terminal = typed("sh -c 'read n; echo $((n * 7))' & wait %1; jobs", "Stopped", "prompt>")
    terminal.type("fg\n6\n", "42", "prompt>")


def test_a_job_that_makes_a_process_group_keeps_the_terminal(typed):
    terminal = typed(
        "timeout 60 sh -c 'echo $((5 * 5))up; read n; echo $((n * 7))x; read n'", "25up"
    )
    terminal.type("6\n", "42x")
    terminal.type("\x1a", "Stopped", "prompt>")
    terminal.type("fg; echo status $?\n\n", "status 0")
