"""Checking a launch against its entry, and packing the parameter block. Every device uses this."""

from collections.abc import Callable, Sequence
from math import prod

from splicer.launch import Field, Launch, Pointer, Scalar, Surface, Texture
from splicer.launch.model import Launchable, field_size
from splicer.ptx import Function, Module
from splicer.support import limits
from splicer.support.errors import SpliceError
from splicer.support.source import Span


def check_parameter_sizes(entry: Function) -> None:
    for parameter, start in entry.parameter_offsets.items():
        limits.PARAMETER_BYTES.check(start + parameter.size, parameter.span)


def checked_entry(module: Module, launch: Launch) -> Function:
    entry = module.entry(launch.entry, named_at=launch.spans.get("entry"))
    check_parameter_sizes(entry)
    header = [(entry.header_span, "the entry")]
    check_fields(entry, launch, header)
    tuning = entry.header.tuning
    required = (*tuning["reqntid"], 1, 1)[:3] if "reqntid" in tuning else tuple(launch.block)
    if required != tuple(launch.block) or prod(launch.block) > prod(tuning.get("maxntid", launch.block)):
        message = f"`{entry.name}` cannot be launched with blocks of {list(launch.block)}"
        raise SpliceError(message, launch.spans.get("block"), hint="see its .reqntid or .maxntid", related=header)
    return entry


def check_fields(entry: Launchable, launch: Launch, header: Sequence[tuple[Span, str]] = ()) -> None:
    parameters = list(entry.parameter_offsets)
    if len(launch.params) != len(parameters):
        raise SpliceError(
            f"the launch gives {len(launch.params)} parameters, and `{entry.name}` takes {len(parameters)}",
            launch.spans.get("params"),
            hint="write one [[params]] table for each parameter",
            related=header,
        )
    for index, (fields, parameter) in enumerate(zip(launch.params, parameters, strict=True)):
        file = launch.parameter_files.get(index)
        if file and file.size != parameter.size:
            message = f"{file.path} holds {file.size:,} bytes, and `{parameter}` has {parameter.size:,}"
            hint = "save the whole of this one parameter, with its padding"
            raise SpliceError(message, launch.spans.get(f"params.{index}.file"), hint=hint, related=header)
        for offset, field in fields.items():
            if offset + field_size(field) > parameter.size:
                message = (
                    f"this field ends at byte {offset + field_size(field)} of `{parameter}`, which has {parameter.size}"
                )
                hint = "offsets count from the start of each parameter"
                raise SpliceError(message, launch.spans.get(f"params.{index}.{offset}"), hint=hint, related=header)


def argument_fields(entry: Launchable, launch: Launch) -> dict[int, Field]:
    """Every field by its offset in the parameter block, in that order."""
    placed: dict[int, Field] = {}
    for fields, start in zip(launch.params, entry.parameter_offsets.values(), strict=True):
        placed |= {start + offset: fields[offset] for offset in sorted(fields)}
    return placed


def parameter_block(entry: Launchable, launch: Launch, value_of: Callable[[Pointer | Texture | Surface], int]) -> bytes:
    offsets = entry.parameter_offsets
    block = bytearray(max((start + parameter.size for parameter, start in offsets.items()), default=0))
    for offset, field in argument_fields(entry, launch).items():
        data = field.data if isinstance(field, Scalar) else value_of(field).to_bytes(8, "little")
        block[offset : offset + len(data)] = data
    return bytes(block)
