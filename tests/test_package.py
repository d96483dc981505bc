"""The package as users get it: from a wheel, an sdist or a git URL, used far from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.helpers import ROOT

pytestmark = pytest.mark.wheels

SOURCES = ("pyproject.toml", "README.md", ".gitignore", "splicer", "templates", "recipes", "extracted/samples")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel_of(source, folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {item.filename: item.CRC for item in archive.infolist()}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy, with what a user's own may hold besides: extracted PTX, and a build."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in SOURCES:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    for private in (folder / "extracted" / "0001-private.ptx", folder / "build" / "private.ptx"):
        private.parent.mkdir(exist_ok=True)
        private.write_text("not ours to ship")
    return folder


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    return wheel_of(checkout, tmp_path_factory.mktemp("wheel"))


def test_the_wheel_holds_every_header_runtime_and_template(checkout, wheel):
    homes = {"splicer": "splicer", "templates": "splicer/bundled/templates", "recipes": "splicer/bundled/recipes"}
    wanted = set()
    for folder, home in homes.items():
        for path in (checkout / folder).rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                wanted.add(f"{home}/{path.relative_to(checkout / folder).as_posix()}")
    assert "splicer/include/swin/tiles.h" in wanted
    assert wanted - set(contents(wheel)) == set()


def test_the_wheel_works_elsewhere_with_nothing_on_path(wheel, tmp_path):
    assert not [name for name in contents(wheel) if "private" in name or "__pycache__" in name]
    venv, work = tmp_path / "an env é", tmp_path / "my work é"
    work.mkdir()
    run(sys.executable, "-m", "venv", venv)
    scripts = venv / ("Scripts" if os.name == "nt" else "bin")
    run(scripts / "python", "-m", "pip", "install", "--no-compile", wheel)
    environment = {**os.environ, "PATH": str(work), "PYTHONPATH": "", "SPLICE_CACHE_DIR": str(tmp_path / "cache")}

    def splice(*arguments):
        return json.loads(run(scripts / "splice", *arguments, "--json", cwd=work, env=environment))

    assert str(venv) in splice("doctor")["checks"][0]["detail"]
    built = splice("build", "mlp")
    assert built["kernel"]["sample"]
    assert built["cuts"][0]["wmma"] > 0
    assert (work / "build" / "mlp" / "extra.bc").read_bytes().startswith(b"BC")
    assert splice("verify", "mlp")["verdict"] == "identical"


def test_an_sdist_and_a_git_url_give_the_same_wheel(checkout, wheel, tmp_path):
    run(sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path, checkout)
    sdist = next(tmp_path.glob("*.tar.gz"))
    with tarfile.open(sdist) as archive:
        assert not [name for name in archive.getnames() if "private" in name]
    assert contents(wheel_of(sdist, tmp_path / "from-sdist")) == contents(wheel)

    git = [shutil.which("git") or pytest.skip("needs git"), "-c", "user.name=test", "-c", "user.email=test@invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add the sources"]):
        run(*git, *arguments, cwd=checkout)
    assert contents(wheel_of(f"git+{checkout.as_uri()}", tmp_path / "from-git")) == contents(wheel)
