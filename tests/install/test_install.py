import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import splicer
from splicer.install.manifest import fnv1a
from tests.helpers import HEADER, splice_process, write_recipe

KERNEL = (
    HEADER
    + """.visible .entry NAME(.param .u64 p) .maxntid 32
{
.reg .b32 %r; .reg .b64 %rd;
ld.param.u64 %rd, [p]; mov.u32 %r, %tid.x; mad.wide.u32 %rd, %r, 4, %rd;
st.global.u32 [%rd], 7;
ret;
}
"""
)
BODY = """extern "C" __device__ void body(const uint32_t *in, uint32_t *out) {
    (*(uint32_t **)*(const uint64_t *)in)[__builtin_amdgcn_workitem_id_x()] = VALUE;
}"""
LAUNCH = "entry = 'NAME'\ngrid = [1, 1, 1]\nblock = [32, 1, 1]\nbuffers.out.size = 128\n[[params]]\n0.buffer = 'out'"


@pytest.fixture
def make(splice, tmp_path):
    """Builds or verifies a whole-entry cut, which gives a real code object, and returns the build's folder."""

    def run(command="build", *options, name="k", value=7, comment="", folder="built"):
        (tmp_path / "body.hip").write_text(BODY.replace("VALUE", str(value)))
        (tmp_path / "launch.toml").write_text(LAUNCH.replace("NAME", name))
        ptx = KERNEL.replace("NAME", name) + comment
        recipe = write_recipe(tmp_path, ptx, "whole = true\nsource = 'body.hip'", entry=name, launch="launch.toml")
        ran = splice(command, recipe, "-o", folder, *options)
        assert ran.code == (command == "verify" and value != 7), ran.text
        return tmp_path / folder

    return run


@pytest.fixture
def install(splice):
    return lambda *builds: splice("install", *builds, "--to", "native", "--json")


def tree(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def entries(manifest):
    return [line for line in manifest.read_text(errors="replace").splitlines() if line and not line.startswith("#")]


def warnings(ran):
    return [warning["code"] for warning in ran.json["warnings"]]


def edit_json(path, change):
    value = json.loads(path.read_text())
    change(value)
    path.write_text(json.dumps(value))


def test_fnv1a_gives_the_published_values():
    assert [fnv1a(data) for data in (b"", b"a", b"foobar\0\0")] == [
        "cbf29ce484222325",
        "af63dc4c8601ec8c",
        "85944171f73967e8",
    ]


@pytest.mark.parametrize(
    ("options", "folder"),
    [
        ([], "gfx1201-fp8"),
        (["--fp8", "widened"], "gfx1201"),
        (["--target", "gfx1100", "--accuracy"], "accuracy/gfx1100"),
        (["--accuracy"], "accuracy/gfx1201-fp8"),
    ],
)
def test_a_build_lands_where_the_runtime_looks(make, install, tmp_path, options, folder):
    built = make("build", *options)
    ran = install(built)
    assert (ran.code, warnings(ran), ran.json["kernels"][0]["verdict"]) == (0, ["unverified"], "missing")
    found = tree(tmp_path / "native")
    assert found.pop(f"{folder}/k.hsaco") == (built / "k.hsaco").read_bytes()
    assert found.pop(f"{folder}/d4r-accuracy.txt", None) == (b"1\n" if "--accuracy" in options else None)
    assert list(found) == [f"{folder}/d4r-kernels.txt"]
    assert entries(tmp_path / "native" / next(iter(found))) == [f"k {fnv1a((tmp_path / 'kernel.ptx').read_bytes())}"]


def test_other_peoples_entries_stay_and_our_old_one_goes(make, install, tmp_path):
    manifest = tmp_path / "native" / "gfx1201-fp8" / "d4r-kernels.txt"
    manifest.parent.mkdir(parents=True)
    theirs = b"# caf\xe9\r\nother 0123456789abcdef\r\nk 00000000000000aa"
    manifest.write_bytes(theirs)
    assert "other-modules" in warnings(install(make()))
    first = manifest.read_bytes()
    assert first.startswith(theirs + b"\r\n")
    install(make())
    assert manifest.read_bytes() == first
    newer = install(make(value=8, comment="// a later DLL")).json["kernels"][0]["hash"]
    assert entries(manifest) == ["other 0123456789abcdef", "k 00000000000000aa", f"k {newer}"]


def test_the_same_code_object_serves_two_modules(make, install, tmp_path):
    hashes = [install(make(comment=comment)).json["kernels"][0]["hash"] for comment in ("// 1", "// 2")]
    assert entries(tmp_path / "native" / "gfx1201-fp8" / "d4r-kernels.txt") == [f"k {h}" for h in hashes]


def test_a_verdict_counts_only_for_the_files_that_it_ran(make, install, tmp_path):
    def verdict_after(*arguments, **options):
        ran = install(make(*arguments, **options))
        return ran.json["kernels"][0]["verdict"] if ran.code == 0 else (ran.code, ran.json["error"]["code"])

    assert verdict_after("verify", value=8) == (1, "different")
    assert not (tmp_path / "native").exists()
    assert verdict_after("build", "--accuracy", value=8) == (1, "different")
    assert verdict_after("build") == "stale"
    assert verdict_after("verify") == "identical"
    assert warnings(install(tmp_path / "built")) == []
    assert verdict_after("build", "--accuracy") == "stale"
    assert verdict_after("build", value=8) == "stale"


def test_a_verdict_covers_the_code_object_that_it_ran(make, install):
    built = make("verify")
    assert warnings(install(built)) == []
    edit_json(built / "verdict.json", lambda verdict: verdict["files"].update({"k.hsaco": "0" * 64}))
    assert install(built).json["kernels"][0]["verdict"] == "stale"
    edit_json(built / "verdict.json", lambda verdict: verdict["files"].pop("k.hsaco"))  # as older verdicts are
    ran = install(built)
    assert (ran.code, warnings(ran), ran.json["kernels"][0]["verdict"]) == (0, ["unverified-code"], "identical")


@pytest.mark.parametrize(
    ("damage", "status", "code"),
    [
        (lambda built: (built / "k.hsaco").write_bytes(b"\x7fELF"), 1, "changed-build"),
        (lambda built: (built / "verdict.json").write_text('{"verdict": "different"}'), 1, "different"),
        (lambda built: (built / "verdict.json").write_text('{"verdict": "diff'), 2, "damaged-build"),
        (lambda built: (built / "report.json").write_text('{"kernel": 3}'), 2, "damaged-build"),
        (lambda built: (built / "report.json").unlink(), 2, "no-build"),
        (lambda built: (built / "k.hsaco").unlink(), 2, "no-code-object"),
    ],
)
def test_one_bad_build_installs_nothing(make, install, tmp_path, damage, status, code):
    good, bad = make(name="other", folder="good"), make()
    damage(bad)
    ran = install(good, bad)
    assert (ran.code, ran.json["error"]["code"]) == (status, code)
    assert not (tmp_path / "native").exists()


def test_two_builds_for_one_place_are_refused(make, install, tmp_path):
    make(folder="all/a"), make(value=8, folder="all/b")
    assert install("all").json["error"]["code"] == "duplicate-kernel"
    assert tree(tmp_path / "native") == {}
    (tmp_path / "all" / "b" / "probes.json").touch()  # as in a build of the oracle's
    assert [kernel["build"] for kernel in install("all").json["kernels"]] == [str(Path("all/a"))]


def test_a_sample_never_replaces_a_real_kernel(make, install, tmp_path):
    sample = make(value=8, comment="// ours", folder="sample")
    edit_json(sample / "report.json", lambda report: report["kernel"].update(sample=True))
    assert "sample-kernel" in warnings(install(sample))
    assert install(make()).code == 0
    before = tree(tmp_path / "native")
    assert install(sample).json["error"]["code"] == "sample-kernel"
    assert tree(tmp_path / "native") == before


def test_code_objects_that_were_there_first_are_respected(make, install, tmp_path):
    for folder in ("gfx1201-fp8", "accuracy/gfx1201-fp8"):
        (tmp_path / "native" / folder).mkdir(parents=True)
        (tmp_path / "native" / folder / "theirs.hsaco").write_text("code")
    assert "unlisted-kernels" in warnings(install(make()))
    assert install(make("build", "--accuracy")).json["error"]["code"] == "not-accuracy-folder"


def test_d4rs_variables_choose_the_target_and_the_kernel(make, splice, install, tmp_path, monkeypatch):
    make()
    (tmp_path / "dlss").mkdir()
    shutil.move(tmp_path / "kernel.ptx", tmp_path / "dlss" / "dlss-0001-00.ptx")
    recipe = tmp_path / "recipe.toml"
    recipe.write_text("".join(line for line in recipe.read_text().splitlines(True) if not line.startswith("file")))
    monkeypatch.setenv("D4R_DLSS_PTX_DIR", str(tmp_path / "dlss"))
    monkeypatch.setenv("D4R_GPU_ARCH", "gfx1101")
    assert splice("build", recipe, "-o", "built").code == 0
    assert warnings(install("built")) == ["unverified"]
    assert (tmp_path / "native" / "gfx1101" / "k.hsaco").exists()
    monkeypatch.setenv("D4R_GPU_ARCH", "gfx1200")
    (tmp_path / "dlss" / "dlss-0001-00.ptx").write_text(KERNEL.replace("NAME", "k") + "// a later DLL")
    assert warnings(install("built")) == ["unverified", "other-target", "other-module"]


@pytest.mark.slow
def test_installs_at_once_lose_no_entry(make, tmp_path):
    built, names = make(), [f"k{number}" for number in range(24)]
    for name in names:
        shutil.copytree(built, tmp_path / name)
        (tmp_path / name / "k.hsaco").rename(tmp_path / name / f"{name}.hsaco")
        edit_json(tmp_path / name / "report.json", lambda report, name=name: report["kernel"].update(entry=name))
    with ThreadPoolExecutor(8) as pool:
        processes = [pool.submit(splice_process, "install", name, "--to", "native", cwd=tmp_path) for name in names[:2]]
        list(pool.map(lambda name: splicer.install_builds(tmp_path / name, tmp_path / "native"), names[2:]))
    assert [process.result().code for process in processes] == [0, 0]
    listed = entries(tmp_path / "native" / "gfx1201-fp8" / "d4r-kernels.txt")
    assert sorted(line.split()[0] for line in listed) == sorted(names)


def test_a_batch_inside_a_single_build_is_not_passed_over_in_silence(make, install):
    outer, inner = make(), make("build", "--target", "gfx1100", folder="built/gfx1100")
    for builds, warned in (([outer], True), ([outer, inner], False)):
        said = json.loads(install(*builds).out)
        assert len(said["kernels"]) == len(builds)
        assert any(warning["code"] == "builds-inside" for warning in said["warnings"]) == warned


def their_set(folder, *, listed=True, accurate=False, code=b"theirs"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "theirs.hsaco").write_bytes(code)
    if listed:
        (folder / "d4r-kernels.txt").write_text("theirs 0123456789abcdef\n")
    if accurate:
        (folder / "d4r-accuracy.txt").write_bytes(b"1\n")


@pytest.mark.parametrize(
    ("theirs", "listed", "options", "joined"),
    [
        (".", True, [], "."),
        (".", False, [], "."),
        (".", False, ["--target", "gfx1100"], "."),
        (".", False, ["--accuracy"], "accuracy/gfx1201-fp8"),
        ("gfx1201", True, [], "gfx1201"),
        ("gfx1201", False, [], "gfx1201-fp8"),
        ("gfx1201-fp8", True, ["--fp8", "widened"], "gfx1201"),
        ("gfx1100", True, [], "gfx1201-fp8"),
        ("accuracy", False, ["--accuracy"], "accuracy"),
        ("accuracy/gfx1201", False, ["--accuracy"], "accuracy/gfx1201"),
    ],
)
def test_a_build_joins_the_set_that_its_own_would_hide(make, install, tmp_path, theirs, listed, options, joined):
    native = tmp_path / "native"
    their_set(native / theirs, listed=listed, accurate="accuracy" in theirs)
    assert Path(install(make("build", *options)).json["kernels"][0]["file"]) == Path("native", joined, "k.hsaco")
    assert [path.parent for path in native.rglob("k.hsaco")] == [native / joined]
    assert (native / theirs / "d4r-kernels.txt").exists() == listed
    assert "kept-backup" not in warnings(install(make("build", *options, value=8)))


@pytest.mark.parametrize("listed", [True, False])
def test_a_build_that_cannot_join_is_refused_with_what_it_would_hide(make, install, tmp_path, listed):
    new, old = make(), make("build", "--target", "gfx1100", folder="old")
    for builds, code in (([new, old], b"theirs"), ([new], (old / "k.hsaco").read_bytes())):
        their_set(tmp_path / "native", listed=listed, code=code)
        before, ran = tree(tmp_path / "native"), install(*builds)
        assert (ran.code, ran.json["error"]["code"]) == (1, "hides-kernels")
        assert "hide theirs in native" in ran.json["error"]["message"]
        assert tree(tmp_path / "native") == before
    assert install(old).code == 0


def test_a_whole_set_may_take_anothers_place(make, install):
    install(make("build", "--fp8", "widened"))
    assert Path(install(make()).json["kernels"][0]["file"]).parent.name == "gfx1201-fp8"
    assert "other-set" in warnings(install(make("build", "--fp8", "widened", name="other")))


def test_a_code_object_is_replaced_only_if_it_is_as_we_installed_it(make, install, tmp_path):
    path = tmp_path / install(make()).json["kernels"][0]["file"]
    assert "kept-backup" not in warnings(install(make(value=8)))
    path.write_bytes(b"patched")
    assert "kept-backup" in warnings(install(make()))
    assert path.with_name("k.hsaco.bak").read_bytes() == b"patched"


def test_a_launch_that_no_amd_gpu_can_make_is_not_installed(make, splice, install, tmp_path):
    built = make()
    (tmp_path / "big.toml").write_text("shared = 65537\n" + LAUNCH.replace("NAME", "k"))
    assert splice("verify", "recipe.toml", "--launch", "big.toml", "-o", built).code == 0
    ran = install(built)
    assert (ran.code, ran.json["error"]["code"]) == (1, "too-much-shared")
    assert install(make()).json["error"]["code"] == "too-much-shared"  # from the verdict, which still holds
    assert not list(tmp_path.rglob("d4r-kernels.txt"))
    assert splice("verify", "recipe.toml", "-o", built).code == 0
    assert install(built).code == 0
