"""The fixtures. Every pytest run loads this, so each imports what it needs only when a test asks for it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from shardline.local.stack import LocalStack
    from shardline.store import Store

_SETTING = "shardline_schema"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(_SETTING, "Shardline's schema file; by default the nearest schema.toml above each test")


@pytest.fixture
def shardline_schema(request: pytest.FixtureRequest) -> Path:
    """The schema file of the other fixtures. Override it to choose another."""
    if named := request.config.getini(_SETTING):
        return request.config.rootpath / str(named)
    for folder in request.path.parents:
        if (path := folder / "schema.toml").is_file():
            return path
    pytest.fail(
        f"no schema.toml is in or above {request.path.parent}. Set {_SETTING} for pytest.", pytrace=False
    )


@pytest.fixture
def shardline_store(request: pytest.FixtureRequest, shardline_schema: Path) -> "Iterator[Store]":
    """A store on empty tables in memory. During the test, every store of the service uses them."""
    from shardline.schema.parse import load_schema
    from shardline.store import connect
    from shardline.store.link import stand_ins

    with ExitStack() as cleanup, pytest.MonkeyPatch.context() as patch:
        if "shardline_stack" in request.fixturenames:
            schema = request.getfixturevalue("shardline_stack").schema
        else:
            from shardline.testing.memory import stage_in_memory

            schema = load_schema(shardline_schema)
            patch.setitem(stand_ins, schema.name, cleanup.enter_context(stage_in_memory(schema)))
        with connect(schema.name) as store:
            yield store


@pytest.fixture
def shardline_stack(
    shardline_schema: Path, _shardline_stacks: "Callable[[Path], LocalStack]"
) -> "Iterator[LocalStack]":
    """The whole local stack, emptied for the test. During it, every store of the service uses the stack."""
    from shardline.aws.account import emulator_account
    from shardline.store.link import stand_ins
    from shardline.table.backend import Backend

    stack = _shardline_stacks(Path(shardline_schema).resolve())
    stack.empty()
    account, schema = emulator_account(stack.endpoint_url), stack.schema
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(stand_ins, schema.name, lambda *means: Backend.open(account, schema.stack, *means))
        yield stack


@pytest.fixture(scope="session")
def _shardline_stacks(tmp_path_factory: pytest.TempPathFactory) -> "Iterator[Callable[[Path], LocalStack]]":
    from shardline.local.stack import local_stack

    with ExitStack() as running:
        yield cache(
            lambda path: running.enter_context(
                local_stack(path, port=0, folder=tmp_path_factory.mktemp("shardline"))
            )
        )
