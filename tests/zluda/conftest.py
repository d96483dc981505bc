import sys

import pytest


@pytest.fixture
def unused_zoc(tmp_path):
    """A path that passes for zoc, for commands that plan for it and never run it."""
    path = tmp_path / ("zoc.bat" if sys.platform == "win32" else "zoc")
    path.write_text("exit 1\n")
    path.chmod(0o755)
    return path
