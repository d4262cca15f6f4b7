import shutil
import subprocess
import sys
import textwrap

import pytest

import counterd

COMPILERS = {"c": "cc", "cpp": "c++", "f90": "gfortran", "rs": "rustc"}


def place_marked(source, mark):
    """The number of the line that holds the mark."""
    (number,) = (n for n, line in enumerate(source.read_text().splitlines(), 1) if mark in line)
    return number


@pytest.fixture
def marked():
    return place_marked


@pytest.fixture
def program(tmp_path):
    """Writes a source file, and gives it with the command that runs it."""

    def make(name, text, *flags):
        source = tmp_path / name
        source.write_text(textwrap.dedent(text))
        if source.suffix == ".py":
            return source, [sys.executable, source]
        compiler = COMPILERS[source.suffix[1:]]
        if not shutil.which(compiler):
            pytest.skip(f"needs {compiler}")
        binary = source.with_suffix("")
        subprocess.run([compiler, source, "-o", binary, *flags], check=True, cwd=tmp_path)
        return source, [binary]

    return make


@pytest.fixture
def recorded(cli, tmp_path):
    def record(command, *options, **how):
        cli("run", "-q", "--force", "-o", "job.db", *options, "--", *command, **how)
        return counterd.classify(tmp_path / "job.db")

    return record
