import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from counterd.cli.main import main
from counterd.store.files import JobFile
from counterd.store.rows import JobInfo


@pytest.fixture
def cases():
    return Path(__file__).with_name("cases")


@pytest.fixture
def counterd(tmp_path, monkeypatch):
    """A command in this process, which saves loading scipy again: its JSON, or all its words."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0):
        done = CliRunner().invoke(main, [*line.split(), *map(str, more)], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return json.loads(done.stdout) if "--json" in line else " ".join(done.output.split())

    return run


@pytest.fixture
def job_file(tmp_path):
    """Writes a job for each (command, seconds, exit code)."""

    def write(name, runs):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        with JobFile.create(path) as file:
            for command, seconds, code in runs:
                ending = {"elapsed_s": seconds, "exit_code": code, "finished": True}
                file.add_job(JobInfo(command.split()[0], "run", command, **ending))
            file.commit()
        return path

    return write
