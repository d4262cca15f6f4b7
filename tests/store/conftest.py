import shutil
from pathlib import Path

import pytest

FORMAT_1 = Path(__file__).with_name("released") / "format-1"


@pytest.fixture
def released(tmp_path):
    """The test's folder, with a copy of all that the release of format 1 wrote."""
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    return tmp_path
