"""The programs of the TOML files in first/ and second/: reading, fixing and building them.

A program has a `source` in a `language`, or only a `command`; `flags`, `libraries` and `env`; a
shell line to `prepare` its input; and a `size`, which stands for @N@. `like` borrows all of these.
`id` is its planted fault, and a line is guilty if it holds one of the texts in `guilty`.
A fix overrides any of those keys, or lists texts to `replace`. `best` is the best fix known, and
printed.toml has counterd's, followed word for word.
"""

import itertools
import os
import shlex
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

SETS = ("first", "second")
COMPILERS = {"c": "gcc", "cpp": "g++", "f90": "gfortran"}
INTERPRETERS = {"py": sys.executable, "R": "Rscript", "sh": "bash"}
TABLE = "seq @N@ | awk '{ print $1, int(1000 * rand()), rand() }' > table.txt"
LIBRARIES = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}"


def read(name):
    return tomllib.loads((Path(__file__).parent / f"{name}.toml").read_text())


def all_programs(sets):
    programs = {}
    for folder, kind in itertools.product(sets, ("code", "threads", "system", "healthy")):
        for name, each in read(f"{folder}/{kind}").items():
            programs[name] = {"parallel": True, **each} if kind == "threads" else each
    return {
        name: {**changed(programs.get(each.get("like"), {}), each), "name": name}
        for name, each in programs.items()
    }


def changed(program, change):
    result = {**program, **change, "env": program.get("env", {}) | change.get("env", {})}
    for old, new in result.pop("replace", []):
        if old not in result["source"]:
            raise ValueError(f"{program['name']} has no {old!r} to replace")
        result["source"] = result["source"].replace(old, new)
    return result


def build(program, folder):
    """The command, and the options with which subprocess.run starts it."""

    def filled(text):
        text = text.replace("@TABLE@", TABLE).replace("@LIB@", LIBRARIES)
        return text.replace("@N@", str(program["size"]))

    folder.mkdir(parents=True)
    name, language = program["name"], program.get("language")
    file, command = f"{name}.{language}", [f"./{name}"]
    if language:
        (folder / file).write_text(filled(program["source"]))
    if language in COMPILERS:
        flags = program.get("flags", "-g -O2").split()
        libraries = [*program.get("libraries", "").split(), "-lm"]
        compiler = [COMPILERS[language], *flags, file, "-o", name, *libraries]
        subprocess.run(compiler, cwd=folder, check=True)
    elif language:
        command = [INTERPRETERS[language], file]
    if "command" in program:
        command = shlex.split(filled(program["command"]))
    subprocess.run(filled(program.get("prepare", "")), shell=True, cwd=folder, check=True)
    settings = {key: filled(value) for key, value in program["env"].items()}
    return command, {"cwd": folder, "env": {**os.environ, "COUNTERD_HISTORY": "off", **settings}}


def guilty_lines(program):
    lines = enumerate(program.get("source", "").splitlines(), 1)
    return [n for n, line in lines if any(text in line for text in program.get("guilty", []))]
