"""Completion, colour and pipes."""

import os
import re
import subprocess
import sys

import pytest

from tests.helpers import CASES, case_recipe, splice_process

COLOUR = re.compile(rb"\x1b\[[\d;]*?(?<!\d)(?:3\d|9\d)[;m]")
ENVIRONMENT = {key: value for key, value in os.environ.items() if "COLOR" not in key} | {"TERM": "xterm-256color"}


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("splice ver", ["verify"]),
        ("splice build enc1 ml", ["mlp"]),
        ("splice verify mlp enc1 --target gfx12", ["gfx1200", "gfx1201"]),
        ("splice install --t", ["--to"]),
    ],
)
def test_bash_completes(tmp_path, typed, offered):
    asking = {"_SPLICE_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert splice_process(cwd=tmp_path, env=ENVIRONMENT | asking).out.split() == offered


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "powershell"])
def test_each_shell_gets_a_script(shell):
    ran = splice_process(env=ENVIRONMENT | {"_SPLICE_COMPLETE": f"source_{shell}"})
    assert (ran.code, f"complete_{shell}" in ran.out) == (0, True)


@pytest.fixture
def arguments(tmp_path):
    """A batch with progress, an error and a table."""
    recipe = case_recipe(tmp_path, CASES / "cuts" / "mixed-widths", "body = 'ptx'")
    return ["build", str(recipe), "[bold]nowhere", "-o", str(tmp_path / ("a long name " * 12).strip())]


def on_a_terminal(arguments, **variables):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    command, shown = [sys.executable, "-m", "splicer", *arguments], b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=ENVIRONMENT | variables):
        os.close(theirs)
        try:
            while chunk := os.read(ours, 4096):
                shown += chunk
        except OSError:  # how Linux says that the other end has closed
            pass
    os.close(ours)
    return shown


@pytest.mark.slow
def test_a_terminal_gets_colour_unless_no_color_is_set(arguments):
    coloured, plain = on_a_terminal(arguments), on_a_terminal(arguments, NO_COLOR="1")
    assert COLOUR.search(coloured)
    assert not COLOUR.search(plain)
    assert b"1 built, 1 error" in plain


def test_a_pipe_gets_plain_whole_lines(arguments):
    ran = splice_process(*arguments, env=ENVIRONMENT | {"COLUMNS": "40", "PYTHONIOENCODING": "ascii"})
    assert not re.search(r"[\x1b\r]| $", ran.text, re.MULTILINE)
    assert arguments[-1] in ran.out
    assert "there is no recipe `[bold]nowhere`" in ran.out
    assert len(ran.out.splitlines()) == 4


@pytest.mark.slow
def test_a_closed_pipe_gives_no_traceback(arguments):
    command = [sys.executable, "-m", "splicer", *arguments, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert not re.search(b"Traceback|Exception", process.stderr.read())
