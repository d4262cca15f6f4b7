"""The one runner under everything that measures: launch, pin, repeat, time out, resume."""

from counterd.studies.runner.experiment import Experiment
from counterd.studies.runner.journal import read_results
from counterd.studies.runner.launch import Launch, execute, together
from counterd.studies.runner.runs import Result, Run, Status

__all__ = ["Experiment", "Launch", "Result", "Run", "Status", "execute", "read_results", "together"]
