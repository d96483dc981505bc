"""What became of each entry, and of the whole binary."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from splicer.api.changes import CostChange
from splicer.api.jobs import Done
from splicer.api.options import BuildOptions
from splicer.api.port.job import PortJob
from splicer.port.recipes import WrittenRecipe
from splicer.port.survey import SurveyedEntry
from splicer.support.errors import Diagnostic, Exit
from splicer.support.gpus import TOO_MUCH_SHARED

LIFTABLE = "liftable"
UNCAPTURED = "uncaptured"


@dataclass
class PortedKernel:
    """`job` is None if there is nothing to do. `obstacle` keeps it from being verified, or installed once it is."""

    found: SurveyedEntry
    module: Path
    recipe: Path | None = None
    written: WrittenRecipe | None = None
    captured: int | None = None  # how many launches the capture has of it; None without a capture
    job: PortJob | None = None
    done: Done | None = None
    obstacle: Diagnostic | None = None
    file: Path | None = None  # where it was installed
    warnings: list[Diagnostic] = field(default_factory=list)
    changes: list[CostChange] | None = None  # since the last build in its folder

    @property
    def is_pending(self) -> bool:
        return self.job is not None and self.done is None

    @property
    def result(self) -> dict[str, Any]:
        return self.done.result if self.done else {}

    @property
    def report(self) -> dict[str, Any]:
        return (self.done and self.done.report) or {}

    @property
    def verdict(self) -> str | None:
        return self.result["verdict"] if self.report else None

    @property
    def judged_launch(self) -> Path | None:
        """The one that did not pass, or else the largest. A captured one is its manifest's folder."""
        if not self.job or not self.report:
            return None
        read = Path(self.result["launch"])
        return next(launch.path for launch in self.job.launches if launch.path in (read, read.parent))

    @property
    def code_sha256(self) -> str | None:
        return str(self.report["files"][self.report["hsaco"]]) if self.report.get("hsaco") else None

    @property
    def has_passed(self) -> bool:
        """Whether the very code object that would be installed ran, and agreed."""
        return bool(self.report) and self.result["ok"] and self.report["hsaco"] in self.result["files"]

    @property
    def status(self) -> str:
        if self.verdict:
            return self.verdict
        if self.done and self.done.exit_code:
            return "error" if self.done.exit_code == Exit.BAD_INPUT else "refused"
        return LIFTABLE if self.captured is None else UNCAPTURED

    @property
    def problem(self) -> dict[str, Any] | None:
        """As a diagnostic's JSON: why it was not verified, did not pass, or could not be installed."""
        result = self.result
        if "error" in result:
            return dict(result["error"])
        if self.has_passed or not self.report:
            return self.obstacle.to_json() if self.obstacle else None
        if difference := result["first_difference"]:
            found = Diagnostic(f"different-{difference['kind']}", difference["message"]).to_json()
            return found | {key: difference[key] for key in ("file", "line")}
        no_machine_code = (each for each in result["warnings"] if each["code"] in (TOO_MUCH_SHARED, "bitcode-only"))
        return next(iter(result["problems"]), None) or next(no_machine_code, None) or _NO_CODE_OBJECT.to_json()

    @property
    def reason(self) -> str | None:
        """The problem in one line. Of a tool's crash, the last line says most."""
        if (problem := self.problem) is None:
            return None
        first, *rest = problem["message"].splitlines()
        place = f" (line {problem['line']} of {Path(problem['file']).name})" if problem["line"] else ""
        hint = f"; {problem['hint']}" if problem["hint"] else ""
        launch = self.judged_launch
        has_failed_on_one = launch and self.captured != 1 and not self.result["ok"]
        which = f"on {launch.name}, " if launch and has_failed_on_one else ""
        return which + " ".join([first, *rest[-1:]]) + place + hint

    @property
    def grid_cycles(self) -> int | None:
        """Of its largest launch, which comes first."""
        return self.result["launches"][0]["grid_cycles"] if self.report else None

    @property
    def coverage(self) -> str | None:
        launches = self.result.get("launches")
        if not launches:
            return None
        run = sum(launch["blocks_run"] for launch in launches)
        total = sum(launch["blocks"] for launch in launches)
        text = f"{run:,} of {total:,} blocks" + (", spread with the edges" if run < total else "")
        return text if self.captured == 1 else f"{text}, in {len(launches)} of {self.captured} launches"

    @property
    def all_warnings(self) -> list[dict[str, Any]]:
        found = [*self.report.get("warnings", ()), *self.result.get("warnings", ())]
        found += [warning.to_json() for warning in self.warnings]
        return list({(warning["code"], warning["message"]): warning for warning in found}.values())

    def to_json(self) -> dict[str, Any]:
        result = self.result
        cuts = self.report.get("cuts", [])
        return {
            "entry": self.found.entry,
            "verdict": self.verdict,
            "reason": self.reason,
            "installed": self.file is not None,
            "cost": result.get("cost"),
            "status": self.status,
            "problem": self.problem,
            "name": self.found.name,
            "module": str(self.module),
            "module_target": self.found.target,
            "mma": self.found.mma,
            "recipe": self.recipe and str(self.recipe),
            "recipe_is_yours": self.written is not None,
            "build": str(self.job.folder) if self.job and self.report else None,
            "file": self.file and str(self.file),
            "level": result.get("level"),
            "coverage": self.coverage,
            "grid_cycles": self.grid_cycles,
            "launches": result.get("launches", []),
            "prepared": any(cut["prepared"] for cut in cuts),
            "vgprs": _largest(cuts, "vgprs"),
            "scratch_bytes": _largest(cuts, "scratch_bytes"),
            "tolerance": result.get("tolerance"),
            "distances": result.get("distances", []),
            "assumptions": result.get("assumptions", []),
            "warnings": self.all_warnings,
            "changes": list(map(asdict, self.changes or ())),
            "cached": bool(self.done and self.done.is_cached),
            "seconds": round(self.done.seconds, 2) if self.done else 0,
            "cpu_seconds": round(self.done.cpu_seconds, 2) if self.done else 0,
        }


_NO_CODE_OBJECT = Diagnostic(
    "no-code-object", "its recipe leaves PTX to translate", hint="give `--zluda`, or cut the whole entry"
)


def _largest(cuts: list[dict[str, Any]], key: str) -> int | None:
    return max((cut[key] for cut in cuts if cut[key] is not None), default=None)


@dataclass
class Ported:
    binary: Path
    capture: Path | None
    to: Path | None
    folder: Path
    options: BuildOptions
    kernels: list[PortedKernel] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    keeps_page: bool = False  # an earlier run's, which has verdicts where this one has none

    @property
    def modules(self) -> Path:
        return self.folder / "extracted"

    @property
    def recipes(self) -> Path:
        return self.folder / "recipes"

    @property
    def builds(self) -> Path:
        return self.folder / "builds" / self.options.gpu.name

    @property
    def page(self) -> Path:
        return self.folder / "report.html"

    @property
    def has_earlier_verdicts(self) -> bool:
        """Only a run with a capture leaves builds."""
        return self.page.is_file() and self.builds.parent.is_dir()

    @property
    def counts(self) -> Counter[str]:
        return Counter(kernel.status for kernel in self.kernels)

    @property
    def exit_code(self) -> Exit:
        """It fails if any kernel differs, or none got as far as it was asked to."""
        if self.to:
            is_useful = any(kernel.file for kernel in self.kernels)
        elif self.capture:
            is_useful = any(kernel.has_passed for kernel in self.kernels)
        else:
            is_useful = LIFTABLE in self.counts
        return Exit.DONE if is_useful and "different" not in self.counts else Exit.FAILED

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.exit_code is Exit.DONE,
            "binary": str(self.binary),
            "capture": self.capture and str(self.capture),
            "to": self.to and str(self.to),
            "folder": str(self.folder),
            "page": str(self.page),
            "target": self.options.gpu.name,
            "fp8": self.options.gpu.fp8,
            "arithmetic": self.options.arithmetic,
            "counts": dict(self.counts),
            "kernels": [kernel.to_json() for kernel in self.kernels],
            "warnings": [warning.to_json() for warning in self.warnings],
        }
