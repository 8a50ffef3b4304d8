"""Shardline as a package, outside the checkout. Installing it needs `--long` and a package index."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.support.engines import ROOT, eventually

PACKAGES = {"src/shardline": "shardline", "infra": "shardline/infra", "functions": "shardline/functions"}
UV = Path(sys.executable).with_name("uv")
TYPED = """
import shardline
from shardline.infra import DataService

reveal_type(shardline.connect("a")["b"].get(id=1))
reveal_type(DataService.grant_read)
"""


def run(*command, cwd, status=0, **variables):
    done = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, so that building leaves nothing in the checkout and takes nothing stale from it."""
    folder = tmp_path_factory.mktemp("source")
    for package in PACKAGES:
        shutil.copytree(ROOT / package, folder / package, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(source, folder, dirs_exist_ok=True)
    run(
        sys.executable, "-c", "from setuptools.build_meta import build_wheel; build_wheel('dist')", cwd=folder
    )
    [built] = folder.glob("dist/*.whl")
    return built


@pytest.fixture
def install(tmp_path):
    """Installs into a new project's own environment, and gives its `shardline` command."""
    run(UV, "venv", "--python", sys.executable, ".venv", cwd=tmp_path)

    def install(requirement):
        run(UV, "pip", "install", "--python", ".venv", requirement, cwd=tmp_path)
        return tmp_path / ".venv/bin/shardline"

    return install


@contextmanager
def serving(shardline, folder):
    with subprocess.Popen([shardline, "local", "--port", "0"], cwd=folder) as process:
        try:
            eventually(lambda: process.poll() is not None or (folder / ".shardline/local.json").exists(), 240)
            assert process.poll() is None
            yield
        finally:
            process.terminate()


def test_the_wheel_holds_every_module_and_data_file_and_nothing_else(source, wheel):
    expected = {
        f"{installed}/{path.relative_to(source / package)}"
        for package, installed in PACKAGES.items()
        for path in (source / package).rglob("*")
        if path.is_file()
    }
    assert "shardline/py.typed" in expected
    assert {name for name in ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


@pytest.mark.long
def test_the_base_install_has_no_cdk_and_says_what_to_add(install, wheel, tmp_path):
    shardline, python = install(wheel), tmp_path / ".venv/bin/python"
    assert not [
        path
        for name in ("aws_cdk", "ministack", "pyarrow")
        for path in tmp_path.glob(f".venv/lib/*/*/{name}")
    ]
    for command in ("--help", "init", "check", "plan", "openapi"):
        run(shardline, command, cwd=tmp_path)
    (tmp_path / "a.parquet").write_bytes(b"PAR1")
    for command, remedy in [
        ((shardline, "local"), "`local` extra"),
        ((python, "app.py"), "`deploy` extra"),
        ((shardline, "load", "note", "a.parquet", "--dry-run"), "install pyarrow"),
    ]:
        error = run(*command, cwd=tmp_path, status=1).splitlines()[-1]
        assert error.startswith("Error: ") and remedy in error


@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.long
def test_a_new_project_runs_locally_and_synthesizes(
    install, source, wheel, tmp_path, tmp_path_factory, origin
):
    url = wheel.as_uri()
    if origin == "git":
        repository = shutil.copytree(source, tmp_path_factory.mktemp("git") / "shardline")
        author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for step in (["init"], ["add", "."], [*author, "commit", "-m", "Import"]):
            run("git", *step, cwd=repository)
        url = f"git+{repository.as_uri()}"
    shardline = install(f"shardline[all] @ {url}")

    (tmp_path / "towns.csv").write_text("id,name\n1,Aarhus\n2,Åre\n", "utf-8")
    run(shardline, "init", "towns.csv", cwd=tmp_path)
    run(UV, "pip", "install", "--python", ".venv", "-r", "requirements.txt", cwd=tmp_path)
    with serving(shardline, tmp_path):
        run(shardline, "load", "towns", "towns.csv", cwd=tmp_path)
        found = run(shardline, "query", "towns", cwd=tmp_path).splitlines()
    assert list(map(json.loads, found)) == [{"id": 1, "name": "Aarhus"}, {"id": 2, "name": "Åre"}]

    cdk = ROOT / "node_modules/.bin/cdk"
    tools = f"{os.environ['PATH']}{os.pathsep}{UV.parent}"  # bundling for Lambda needs pip or uv
    nowhere = {"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "CDK_HOME": str(tmp_path / ".cdk")}
    assert "AWS::Lambda::Function" in run(cdk, "synth", "--no-notices", cwd=tmp_path, PATH=tools, **nowhere)
    assert list(tmp_path.glob("cdk.out/asset.*/shardline/functions/openapi/build.py"))
    assert list(tmp_path.glob("cdk.out/asset.*/aws_lambda_powertools/**/swagger-ui-bundle.min.js"))

    python = tmp_path / ".venv/bin/python"
    for command in ((shardline, "local"), (python, "app.py")):
        [remedy] = run(*command, cwd=tmp_path, status=1, PATH=str(python.parent)).splitlines()
        assert "Node" in remedy
    (tmp_path / "typed.py").write_text(TYPED)
    types = run(
        sys.executable, "-m", "mypy", "--strict", "--python-executable", python, "typed.py", cwd=tmp_path
    )
    assert "Item | None" in types and "IGrantable" in types
