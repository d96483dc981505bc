"""`splice run`: one launch of a PTX module or an AMD code object, with the final bytes of its buffers and images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from splicer.launch import Launch
from splicer.launch.blocks import check_blocks
from splicer.launch.capture import LaunchSource, launch_assumptions, load_launch
from splicer.ptx import Module, read_module
from splicer.run import CodeObject, Options, Outcome, check_choices, device_named, execute, read_code_object
from splicer.run.interface import DEFAULT_STEP_LIMIT
from splicer.run.rdna.code_object import is_code_object
from splicer.run.record import RUN_FILE, RunRecord, record_run
from splicer.support.errors import Diagnostic, Exit, SpliceError
from splicer.support.files import PathLike
from splicer.support.gpus import DEFAULT_GPU, Gpu
from splicer.support.outputs import Inputs, write_outputs

if TYPE_CHECKING:
    from splicer.verify.verdict import Verdict


@dataclass(frozen=True)
class Ran:
    launch: Launch
    options: Options
    outcome: Outcome
    files: dict[str, Path]
    backups: Sequence[Diagnostic] = ()
    verdict: "Verdict | None" = None  # of an AMD GPU's result, against the CPU's

    @property
    def exit_code(self) -> Exit:
        return self.verdict.exit_code if self.verdict else Exit.DONE

    @property
    def warnings(self) -> list[Diagnostic]:
        return [*(finding.diagnostic for finding in self.outcome.warnings), *self.backups]

    @property
    def assumptions(self) -> Sequence[str]:
        return [*launch_assumptions(self.launch), *(self.verdict.assumptions if self.verdict else ())]

    @property
    def gpu(self) -> Gpu | None:
        """The AMD GPU whose rounding the run followed, if any."""
        is_modelled = self.options.numerics == "amd" and not device_named(self.options.device).is_hardware
        return self.options.gpu if is_modelled else None

    def to_json(self) -> dict[str, object]:
        outcome = self.outcome
        device = device_named(self.options.device)
        gpu = self.gpu
        return {
            **(self.verdict.to_json() if self.verdict else {}),
            "ok": self.exit_code is Exit.DONE,
            "entry": self.launch.entry,
            "device": outcome.device,
            "numerics": None if device.is_hardware else self.options.numerics,
            "target": gpu.name if gpu else None,
            "fp8": gpu.fp8 if gpu and not outcome.cost else None,
            "checks": self.options.checks,
            "blocks": len(self.options.blocks or range(self.launch.block_count)),
            "warp_instructions": outcome.warp_instructions if device.can_count else None,
            "thread_instructions": outcome.thread_instructions if device.can_count else None,
            "cost": outcome.cost.to_json() if outcome.cost else None,
            "seconds": outcome.seconds,
            "files": {name: str(path) for name, path in self.files.items()},
            "warnings": [warning.to_json() for warning in self.warnings],
            "assumptions": list(self.assumptions),
        }


def run(
    ptx: PathLike,
    launch: LaunchSource,
    output: PathLike | None = None,
    *,
    numerics: str = "amd",
    device: str = "cpu",
    checks: bool = False,
    blocks: Sequence[int] | None = None,
    step_limit: int = DEFAULT_STEP_LIMIT,
    threads: int | None = None,
    target: str = DEFAULT_GPU,
    fp8: str | None = None,
    entry: str | None = None,
) -> Ran:
    """Run a launch. The bytes are in `outcome.memory`, and with `output` also in that folder, as NAME.bin.

    `ptx` may be a code object, which has its own `target` and `fp8`. `entry` chooses among a capture's kernels.
    """
    module = read_code_object(Path(ptx)) if is_code_object(Path(ptx)) else read_module(Path(ptx))
    loaded = load_launch(launch, module, entry)
    if entry not in (None, loaded.entry):
        message = f"the launch is of `{loaded.entry}`, not of `{entry}`"
        raise SpliceError(message, loaded.spans.get("entry"), code="usage", hint="leave out `--entry`")
    if not isinstance(module, CodeObject):  # whose exports may change the grid
        check_blocks(blocks, loaded)
    gpu = Gpu.named(target, fp8)
    if isinstance(module, CodeObject):
        gpu = module.gpu
        if numerics == "hopper":
            message = f"{module.name} is machine code for {gpu.name}, and rounds as that GPU does"
            raise SpliceError(message, code="usage", hint="leave out `--numerics`")
    options = Options(numerics, device, checks, blocks, step_limit, threads=threads, gpu=gpu)
    ran = _execute(module, loaded, options)
    outcome = ran.outcome
    if output is None:
        return ran
    files = {name: Path(output, f"{name}.bin") for name in outcome.memory}
    data: dict[str, str | bytes] = {files[name].name: array.tobytes() for name, array in outcome.memory.items()}
    data[RUN_FILE] = _record(module, ran).to_text()
    backups = write_outputs(Path(output), data, Inputs([Path(ptx), *loaded.files]))
    return replace(ran, files=files, backups=backups)


def _execute(module: Module | CodeObject, launch: Launch, options: Options) -> Ran:
    device = device_named(options.device)
    if not isinstance(module, CodeObject) or not device.runs_machine_code:
        return Ran(launch, options, execute(module, launch, options), {})
    from splicer.verify.card_check import compare_on_card
    from splicer.verify.verdict import Verdict

    check_choices(options.numerics, options.device)
    on_card = replace(options, blocks=None)  # those are for the CPU's side
    device.check(on_card)
    verdict = Verdict()
    return Ran(launch, on_card, compare_on_card(verdict, module, launch, device, options), {}, verdict=verdict)


def _record(module: Module | CodeObject, ran: Ran) -> RunRecord:
    assumptions = list(ran.assumptions)
    if ran.gpu:
        assumptions.append(f"the GPU rounds as {ran.gpu.name} does, with FP8 {ran.gpu.fp8}")
    kernel = module.entry(ran.launch.entry)
    return record_run(kernel, ran.launch, ran.outcome, assumptions, is_partial=ran.options.blocks is not None)
