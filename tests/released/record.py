"""Records what the released commit offers and writes, so that tests can hold today's code to it.

Run it with that commit's `splicer` on PYTHONPATH. It replaces `written/` and `interface.json`.
"""

import contextlib
import dataclasses
import inspect
import io
import json
import shutil
import struct
import tempfile
import tomllib
from pathlib import Path

import typer.main

import splicer
from splicer.cli import app, dispatch

HERE = Path(__file__).resolve().parent
INPUTS = HERE / "inputs"
WRITTEN = HERE / "written"
INTERFACE = HERE / "interface.json"

# In order, with the exit status of each. The last few are there for the keys that only a failure has.
SESSION = {
    "extract tiny.fatbin -o extracted": 0,
    "phases tiny.ptx": 0,
    "new tiny.ptx --whole --launch tiny.launch.toml -o whole.toml": 0,
    "check hand.toml": 0,
    "lift whole.toml -o lifted": 0,
    "build hand.toml -o scratch/hand": 0,
    "build hand.toml whole.toml --jobs 1 -o scratch/batch": 0,
    "verify whole.toml -o built": 0,
    "run tiny.ptx --launch tiny.launch.toml -o ran": 0,
    "diff hand.toml": 0,
    "oracle hand.toml -o probed": 0,
    "oracle hand.toml --device amd -o probed-for-amd": 0,
    "compare probed/original probed/spliced": 0,
    "install built --to installed": 0,
    "rebase hand.toml moved.ptx -o scratch/moved.toml": 0,
    "pack dec0-native weights.bin -o scratch/packed.bin": 0,
    "doctor": 0,
    "verify wrong.toml -o scratch/wrong": 1,
    "oracle wrong.toml -o scratch/wrong-probed": 1,
    "compare ran/input.bin ran/output.bin": 1,
    "check absent.toml": 2,
}
STORED = ("extracted", "whole.toml", "lifted", "built", "ran", "probed", "probed-for-amd", "frame-dumps", "installed")


def make_inputs(folder):
    """The committed inputs, and those that follow from them."""
    shutil.copytree(INPUTS, folder, dirs_exist_ok=True)
    ptx = (INPUTS / "tiny.ptx").read_bytes()
    (folder / "moved.ptx").write_bytes(
        b"// Another release\n\n" + ptx.replace(b"%r1,", b"%r25,").replace(b"<25>", b"<26>")
    )

    payload = ptx + bytes(8 - len(ptx) % 8)
    entry = struct.pack("<HHIQ24xQ32x", 1, 0x101, 80, len(payload), 0x11) + payload
    (folder / "tiny.fatbin").write_bytes(struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry)

    body = (INPUTS / "hand.hip").read_text()
    (folder / "wrong.hip").write_text(body.replace("L::leave(lower1)", "L::leave(upper1)"))
    (folder / "wrong.toml").write_text((INPUTS / "hand.toml").read_text().replace("hand.hip", "wrong.hip"))

    launch = tomllib.loads((HERE.parents[1] / "recipes" / "dec0.launch.toml").read_text())
    (folder / "weights.bin").write_bytes(bytes(launch["buffers"]["weights"]["size"]))


def session_keys(folder):
    """Run the session in a folder, and give the JSON keys of each command line."""
    make_inputs(folder)
    keys = {}
    for line, status in SESSION.items():
        with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as printed:
            code = dispatch([*line.split(), "--json"])
        assert code == status, f"{line}: {printed.getvalue()}"
        keys[line] = sorted(key_paths(json.loads(printed.getvalue())))
    return keys


def key_paths(value, path=""):
    """Such as `cuts[].name`."""
    paths = set()
    if isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{key}" if path else key
            paths |= {inner, *key_paths(item, inner)}
    elif isinstance(value, list):
        for item in value:
            paths |= key_paths(item, f"{path}[]")
    return paths


def flags():
    """Each command's spellings of options, the variables that stand in for them, and its arguments by place."""
    group = typer.main.get_command(app)
    found = {}
    for name, command in {"splice": group, **group.commands}.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        found[name] = [f"argument {place}" for place in range(1, len(arguments) + 1)]
        for option in command.params:
            if option not in arguments:
                value = "" if option.is_flag else " VALUE"
                found[name] += [spelling + value for spelling in (*option.opts, *option.secondary_opts)]
            if option.envvar:
                found[name].append(f"${option.envvar}")
    return found


def public_names():
    """For each name: how it is called, and the attributes of what a call gives."""
    found = {}
    for name in splicer.__all__:
        public = getattr(splicer, name)
        signature = inspect.signature(public)
        result = public if inspect.isclass(public) else signature.return_annotation
        if isinstance(result, str):  # a class that is defined further down
            result = public.__globals__[result]
        found[name] = {"parameters": list(map(_spelled, signature.parameters.values())), "gives": _attributes(result)}
    return found


def _spelled(parameter):
    """`name`, `name=default`, and either after `*, ` if it is only a keyword."""
    text = str(parameter.replace(annotation=parameter.empty, default=parameter.empty))
    if dataclasses.is_dataclass(parameter.default):
        text += "=<record>"
    elif inspect.isfunction(parameter.default):
        text += "=<function>"
    elif isinstance(parameter.default, Path):
        text += f"={parameter.default.as_posix()}"
    elif parameter.default is not parameter.empty:
        text += f"={parameter.default!r}"
    return f"*, {text}" if parameter.kind is parameter.KEYWORD_ONLY else text


def _attributes(result):
    if not inspect.isclass(result) or not result.__module__.startswith("splicer"):
        return []
    names = set(dir(result)) - set(dir(Exception))
    if dataclasses.is_dataclass(result):
        names.update(field.name for field in dataclasses.fields(result))
    return sorted(name for name in names if not name.startswith("_"))


def _write_frame_dumps(folder):
    """What d4r would dump after running each build for AMD. The released commit's CPU executor stands in for a GPU."""
    from splicer.run import execute
    from splicer.verify.sides import Splice

    with contextlib.chdir(folder):
        pair = splicer.run_oracle("hand.toml", Path("probed-for-amd"), options=splicer.OracleOptions(device="amd")).pair
        for side, build in zip(("original", "spliced"), pair.builds, strict=True):
            module = Splice(build.plan, build.spliced, build.bitcode).runnable()
            dump = Path("frame-dumps", side, "launch-001-tiny-arg016-buffer-base0x7f00+0x0-fmt-1.bin")
            dump.parent.mkdir(parents=True)
            execute(module, pair.probing.plan.launch).memory["spare"].tofile(dump)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        interface = {"flags": flags(), "names": public_names(), "keys": session_keys(folder)}
        _write_frame_dumps(folder)
        shutil.rmtree(WRITTEN, ignore_errors=True)
        WRITTEN.mkdir()
        for stored in STORED:
            shutil.move(folder / stored, WRITTEN / stored)
    INTERFACE.write_text(json.dumps(interface, indent=1) + "\n")


if __name__ == "__main__":
    main()
