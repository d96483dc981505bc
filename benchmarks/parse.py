"""Parsing and checking a 60,000-line entry, against pyptx and ptxas. Needs `pip install pyptx`, and Linux or macOS.

Every figure is CPU time in a fresh process, the best of three. It exits 1 if a goal is missed.
"""

import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BIG = ROOT / "benchmarks" / "data" / "big.ptx"
ROUNDS = 3
# Imports and reading the file are left out on both sides. Loading the grammar is not.
TIMED = """import sys, time
{imports}
text = open(sys.argv[1]).read()
start = time.process_time()
{work}
print(time.process_time() - start)"""
OURS = TIMED.format(
    imports="from splicer.ptx import parse_module",
    work="module = parse_module(text); parsed = module.variables, [f.body for f in module.functions.values()]",
)
PYPTX = TIMED.format(imports="from pyptx.parser import parse", work="parsed = parse(text)")


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    megabytes: float
    out: str


def cost(*command: object) -> Cost:
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        out = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}\n{out}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, out)


def best(*command: object) -> Cost:
    return min(cost(*command) for _ in range(ROUNDS))


def parse_seconds(script: str, path: Path) -> float:
    return min(float(cost(sys.executable, "-c", script, path).out) for _ in range(ROUNDS))


def check_cost(path: Path, entry: str) -> Cost:
    """`splice check` of one cut that holds every phase."""
    recipe = path.with_suffix(".toml")
    cost(sys.executable, "-m", "splicer", "new", path, "--entry", entry, "--phases", "all", "-o", recipe)
    return best(sys.executable, "-m", "splicer", "check", recipe)


def write_longer(path: Path, head: str, function: str) -> None:
    """One entry with the body ten times over, each copy in its own scope."""
    opening = function.index("{") + 1
    body = re.sub(r"\bret;\s*\}\s*\Z", "", function[opening:])
    with path.open("w") as file:
        file.writelines([head, function[:opening], *["{", body, "}\n"] * 10, "ret;\n}\n"])


def write_crowded(path: Path, head: str, function: str, entry: str) -> None:
    with path.open("w") as file:
        file.writelines([head, function])
        file.writelines(function.replace(entry, f"{entry}_{copy}") for copy in range(9))


def main() -> None:
    sys.path.insert(0, str(ROOT))
    from tests.helpers import find_ptxas

    text = BIG.read_text()
    found = re.search(r"\.visible \.entry (\w+)", text)
    head, function, entry = text[: found.start()], text[found.start() :], found[1]
    with tempfile.TemporaryDirectory() as name:
        one, longer, crowded = (Path(name, f"{kind}.ptx") for kind in ("one", "longer", "crowded"))
        # An installed package has its bytecode, whatever this shell says about writing it.
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=name)
        one.write_text(text)
        write_longer(longer, head, function)
        write_crowded(crowded, head, function, entry)
        ours, theirs, ours_longer = parse_seconds(OURS, one), parse_seconds(PYPTX, one), parse_seconds(OURS, longer)
        check, check_longer, check_crowded = (check_cost(path, entry) for path in (one, longer, crowded))
        ptxas = best(find_ptxas(), "-O0", "-arch=sm_89", one, "-o", one.with_suffix(".cubin"))
        helped = cost(sys.executable, "-c", "import sys, splicer.cli as c; c.dispatch(['--help']); print(*sys.modules)")

    print(f"parse {ours:.2f} s, pyptx {theirs:.2f} s, check {check.seconds:.2f} s, ptxas -O0 {ptxas.seconds:.2f} s")
    figures = [
        ("parse / pyptx", ours / theirs, 0.1),
        ("check / ptxas -O0", check.seconds / ptxas.seconds, 0.4),
        ("check, peak MB", check.megabytes, 120),
        ("parse, ten times the entry / once", ours_longer / ours, 12),
        ("check, ten times the entry / once", check_longer.seconds / check.seconds, 12),
        ("check, among nine more entries / alone", check_crowded.seconds / check.seconds, 1.5),
        ("llvmlite and numpy imported by --help", len({"llvmlite", "numpy"} & set(helped.out.split())), 0),
    ]
    for title, figure, most in figures:
        print(f"{title:<40} {figure:8.3f}   at most {most:<4} {'ok' if figure <= most else 'MISSED'}")
    sys.exit(any(figure > most for _, figure, most in figures))


if __name__ == "__main__":
    main()
