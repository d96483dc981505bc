"""An executable that takes d4r_emit's arguments, and records them where the code object would be."""

import sys

GOOD_IR = "define amdgpu_kernel void @k(ptr %0) #0 {\n  ret void\n}\n"
_SCRIPT = """import json, os, pathlib, sys
out = pathlib.Path(sys.argv[2])
saw = {{key[10:]: value for key, value in os.environ.items() if key.startswith("D4R_ZLUDA_") and key[10:] != "EMIT"}}
saw["bitcode"] = pathlib.Path(saw.pop("EXTRA_BC")).read_bytes().hex()
saw.update(ptx=pathlib.Path(sys.argv[1]).read_text(), target=sys.argv[3])
(out / "module.hsaco").write_text("\\x7fELF" + json.dumps(saw))
(out / "opt.ll").write_text({ir!r})
{then}
"""


def stand_in(folder, *, ir=GOOD_IR, then=""):
    path = folder / "d4r emit"
    path.write_text(f"#!{sys.executable}\n" + _SCRIPT.format(ir=ir, then=then))
    path.chmod(0o755)
    return path
