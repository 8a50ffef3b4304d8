"""The plugin, as a project that has installed Shardline meets it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.engines import ROOT
from tests.support.pages import blocks

SCHEMA = """
name = "polls"
[entities.vote]
partition = ["poll"]
sort = ["voter"]
shards = 4
fields = { poll = "string", voter = "int", points = "int" }
[rollups.result]
of = "vote"
partition = ["poll"]
values = { votes = "count", total = "sum(points)" }
"""
APP = """
import shardline

votes = shardline.connect("polls")["vote"]
awaited = shardline.connect_async("polls", "prod")
"""
TESTS = """
import asyncio

import pytest

import app
import shardline


@pytest.mark.parametrize("points", [1, 2])
def test_each_starts_empty_and_every_store_follows({fixtures}, points):
    assert app.votes.count(poll="a") == 0 and shardline_store["result"].get(poll="a") is None
    app.votes.put_many({{"poll": "a", "voter": voter, "points": points}} for voter in range(60))
    asyncio.run(app.awaited.ingest({{"entity": "vote", "put": [{{"poll": "a", "voter": 60, "points": 9}}]}}))
    asyncio.run(app.awaited["vote"].delete(poll="a", voter=0))
    {drain}
    assert shardline_store["result"].get(poll="a") == {{"poll": "a", "votes": 60, "total": 59 * points + 9}}


def test_without_a_fixture_nothing_stands_in():
    with pytest.raises(shardline.NotDeployed):
        app.votes.count(poll="a")
"""


def run_pytest(folder, files, *options, **environment):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "shardline", *options]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | environment
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True).stdout


def test_the_store_needs_no_node_and_keeps_rollups_and_the_queue_current(tmp_path, dynalite):
    tests = TESTS.format(fixtures="shardline_store", drain="")
    files = {"schema.toml": SCHEMA, "app.py": APP, "tests/test_app.py": tests}
    assert "3 passed" in run_pytest(
        tmp_path, files, PATH=str(Path(sys.executable).parent), AWS_ENDPOINT_URL=dynalite
    )


def test_the_stack_is_emptied_and_drained(tmp_path, dynalite):
    tests = TESTS.format(fixtures="shardline_store, shardline_stack", drain="shardline_stack.drain()")
    files = {"polls.toml": SCHEMA, "app.py": APP, "test_app.py": tests}
    assert "3 passed" in run_pytest(
        tmp_path, files, "-o", "shardline_schema=polls.toml", AWS_ENDPOINT_URL=dynalite
    )


def test_a_missing_schema_is_named(tmp_path):
    assert "no schema.toml is in or above" in run_pytest(
        tmp_path, {"test_a.py": "def test(shardline_store): ..."}
    )


@pytest.mark.parametrize("number", [0, pytest.param(1, marks=pytest.mark.long)])
def test_the_manuals_examples_pass(tmp_path, number):
    example = blocks(ROOT / "docs/testing.md", "python")[number]
    files = {"schema.toml": (ROOT / "schema.toml").read_text(), "test_example.py": example}
    assert "1 passed" in run_pytest(tmp_path, files)
