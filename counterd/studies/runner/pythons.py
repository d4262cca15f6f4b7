"""Where a Python finds its code, apart from its standard library."""

import functools
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

_NAME = re.compile(r"(python|pypy)[\d.]*t?")
_ASK = (
    "import os, sys; own = os.path.dirname(os.__file__); "
    "sys.stdout.write('\\0' + '\\0'.join(p for p in sys.path if not (p + '/').startswith(own + '/')"
    " or p.endswith('-packages')))"
)
_ANSWER_S = 60
_EDITABLE = re.compile(r'"editable": *true')
_PROJECT, _QUOTED_PATH = re.compile(r'"file://([^"]+)"'), re.compile(r"""['"](/[^'"\n]+)['"]""")


class Places(NamedTuple):
    installed: list[Path]  # folders such as site-packages
    sources: list[Path]  # folders of code that is edited in place
    packages: list[Path]  # those in `sources`


def is_python(program: Path) -> bool:
    return bool(_NAME.fullmatch(program.name))


@functools.cache
def places_of(python: Path) -> Places:
    """Only it knows what its user's site, PYTHONPATH and `.pth` files add."""
    answer = b""
    with suppress(OSError, subprocess.TimeoutExpired):
        asking = [str(python), "-c", _ASK]
        answer = subprocess.run(asking, input=b"", capture_output=True, timeout=_ANSWER_S).stdout
    folders = [Path(name) for name in os.fsdecode(answer).split("\0")[1:] if os.path.isdir(name)]  # noqa: PTH112
    installed = [one for one in folders if any(one.glob("*.dist-info")) or "-packages" in one.name]
    sources = [folder for folder in folders if folder not in installed]
    sources += (root for folder in installed for root in _editable_roots(folder))
    sources = list(dict.fromkeys(sources))
    packages = [file.parent for root in sources for file in sorted(root.glob("*/__init__.py"))]
    return Places(installed, sources, packages)


def _editable_roots(installed: Path) -> Iterator[Path]:
    """An editable package need not be on the path: most build tools install an import hook."""
    for origin in sorted(installed.glob("*.dist-info/direct_url.json")):
        with suppress(OSError, ValueError):
            if not _EDITABLE.search(text := origin.read_text()):
                continue
            for project in map(unquote, _PROJECT.findall(text)):
                yield from filter(Path.is_dir, (Path(project), Path(project, "src")))
            for hook in re.findall(r"(?m)^([^/,]+\.py),", origin.with_name("RECORD").read_text()):
                paths = map(Path, _QUOTED_PATH.findall((installed / hook).read_text()))
                yield from (path.parent for path in paths if (path / "__init__.py").is_file())
