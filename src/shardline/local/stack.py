"""The local stack of one folder, from start to stop."""

import fcntl
import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from shardline import names
from shardline.catalog.items import CATALOG, catalog_from
from shardline.catalog.model import Catalog
from shardline.errors import SchemaError, ShardlineError
from shardline.evolve.template import template_values
from shardline.infra import require_cdk
from shardline.local.deploy import Deployer, DeployFailed, assemble
from shardline.local.emulator import Command, Emulator, SaveData, require_emulator, running_emulator
from shardline.local.front import DeployedApi
from shardline.local.saved import SCHEMA_SLOT, START_EMPTY, SavedData, Slot
from shardline.local.tokens import local_token
from shardline.schema.model import Schema
from shardline.schema.parse import load_schema, parse_schema


class LocalStack:
    """A running stack. `local_stack` starts one."""

    queue_url: str
    dead_letter_url: str
    sources: dict[str, str]  # the URL of each one's queue
    schema: Schema
    refusal: DeployFailed | None = None  # why it started with the saved data's schema, and not the file's

    def __init__(
        self,
        schema_path: Path,
        schema: Schema,
        folder: Path,
        emulator: Emulator,
        saved: tuple[Schema, Catalog | None] | None = None,
    ) -> None:
        self.schema_path = schema_path
        self.folder = folder
        self.emulator = emulator
        self.api_url = emulator.api_url
        self.endpoint_url = emulator.endpoint_url
        self.resumed = saved is not None
        self._deployer = Deployer(emulator, schema.stack)
        if saved:
            self._resume(*saved, schema)
        else:
            self._deploy(schema, assemble(schema))
            emulator.instruct(SaveData(schema.source))
        self._serve()

    @property
    def tables(self) -> list[str]:
        return [names.table_name(self.schema.stack, number) for number in range(self.schema.table_count)]

    @property
    def event_bus(self) -> str | None:
        return self.schema.stack if self.schema.published else None

    def client(self, service: str) -> Any:
        """A boto3 client for the emulator."""
        return self.emulator.client(service)

    def token(self, tenant: object = None, **options: Any) -> str:
        """A bearer token, if the API takes JWT. Options are `scopes` and further claims."""
        return local_token(self.schema, tenant, **options)

    def drain(self, seconds: float = 60) -> None:
        """Returns once the queue, the streams and the jobs are idle."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                return self.emulator.instruct(Command.CHECK_IDLE)
            except ShardlineError as busy:
                self.emulator.check()
                if time.monotonic() > deadline:
                    raise ShardlineError(f"after {seconds} s, {busy}. See {self.emulator.log}") from None
            time.sleep(0.02)

    def empty(self) -> None:
        """Removes every item and dead letter, once the work under way is done."""
        self.drain()
        self.emulator.instruct(Command.EMPTY_STACK)

    def redeploy(self) -> bool:
        """Deploys the schema file if it has changed, and says whether it had.

        Raises SchemaError or DeployFailed for a change that cannot be made. The stack then serves as before.
        """
        schema = load_schema(self.schema_path)
        if schema.source == self.schema.source:
            return False
        if schema.name != self.schema.name:
            raise DeployFailed(
                f"{schema.name!r} names another service. Restart to run it, with its own data."
            )
        self._update(schema)
        self._serve()
        return True

    def _resume(self, saved: Schema, catalog: Catalog | None, wanted: Schema) -> None:
        """The data goes back under the schema that it was saved with, so an edit since then meets the guard."""
        assembly = assemble(saved)
        # The guard cannot see that catalog yet.
        self._deploy(saved, assembly, template_values(catalog, saved))
        self.emulator.instruct(Command.RESTORE_DATA)
        self._deploy(saved, assembly)  # the catalog holds the last run's URLs
        self.emulator.instruct(SaveData(saved.source))
        if wanted.source != saved.source:
            try:
                self._update(wanted)
            except DeployFailed as error:
                self.refusal = error

    def _update(self, schema: Schema) -> None:
        assembly = assemble(schema)

        def between_saves() -> None:
            self.emulator.instruct(SaveData(None))  # halfway, the data would fit neither schema
            try:
                self._deploy(schema, assembly)
            finally:
                self.emulator.instruct(SaveData(self.schema.source))

        with ThreadPoolExecutor(1) as thread:  # so Ctrl-C waits for it, and the last save has every write
            thread.submit(between_saves).result()

    def _deploy(self, schema: Schema, assembly: Path, guard_values: dict[str, str] | None = None) -> None:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            self._api_id, self.queue_url, self.dead_letter_url, self.sources = self._deployer.deploy(
                assembly, guard_values
            )
        except (BotoCoreError, ClientError) as error:
            self.emulator.check()
            raise DeployFailed(f"the emulator did not take the stack: {error}") from None
        self.schema = schema

    def _serve(self) -> None:
        """Points the front at the deployed API, and writes the state file by which commands find the stack."""
        api = self.schema.api
        self.emulator.instruct(DeployedApi(self._api_id, api.cors, self.token("docs") if api.jwt else None))
        fields = ("api_url", "endpoint_url", "queue_url", "dead_letter_url", "sources", "event_bus", "tables")
        state = {"name": self.schema.name} | {field: getattr(self, field) for field in fields}
        path = self.folder / names.LOCAL_STATE_FILE
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(state, indent=2) + "\n")
        draft.replace(path)


@contextmanager
def local_stack(
    schema_path: str | PathLike[str] = "schema.toml",
    *,
    port: int | None = None,
    folder: str | PathLike[str] = ".",
    enforce_iam: bool = False,
    keep_data: bool = False,
    fresh: bool = False,
) -> Iterator[LocalStack]:
    """Runs a stack for the length of a `with` block. Its state file and log go under `folder`.

    `port` 0 takes any free one. With `enforce_iam`, the emulator holds the functions to their roles.
    It starts empty, unless `keep_data` has it go on from the last such run. `fresh` discards that run's data.
    """
    schema = load_schema(schema_path)
    require_emulator("local")
    require_cdk()
    home = Path(folder).resolve()
    state = home / names.LOCAL_STATE_FILE
    data = SavedData(state.with_name(f"{schema.name}.sqlite"))
    with (
        _claim(state) as lock,
        running_emulator(
            state.with_suffix(".log"),
            port=port,
            enforce_iam=enforce_iam,
            leftovers=[state],
            locks=[lock],
            data_file=data.path if keep_data else None,
        ) as emulator,
    ):
        if fresh:
            data.discard()
        saved = _saved_schema(data) if keep_data else None
        stack = LocalStack(Path(schema_path).absolute(), schema, home, emulator, saved)
        try:
            yield stack
        finally:
            if keep_data:
                emulator.instruct(Command.SAVE_LAST)


def _saved_schema(data: SavedData) -> tuple[Schema, Catalog | None] | None:
    try:
        source = data.value(SCHEMA_SLOT)
        if not source:
            return None
        schema = parse_schema(source, names.LOCAL_STAGE)
        key = CATALOG.partition_key, CATALOG.sort_key
        item = data.value(Slot("item", names.table_name(schema.stack, CATALOG.table), key))
        return schema, catalog_from(json.dumps(item)) if item else None
    except SchemaError as error:
        raise ShardlineError(
            f"the schema saved in {data.path} is not valid: {error}\n{START_EMPTY}"
        ) from None
    except ShardlineError as error:
        raise ShardlineError(f"{error} {START_EMPTY}") from None


@contextmanager
def _claim(state: Path) -> Iterator[int]:
    """One stack to a folder, since commands find it by its state file. A crash frees the lock by itself."""
    try:
        state.parent.mkdir(parents=True, exist_ok=True)
        state.with_name(".gitignore").write_text("*\n")
        lock = state.with_suffix(".lock").open("w")
    except OSError as error:
        raise ShardlineError(f"cannot write to {state.parent}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ShardlineError(
                "a local stack already runs in this folder. Stop it first, or wait if it is still saving its data."
            ) from None
        state.unlink(missing_ok=True)
        try:
            yield lock.fileno()
        finally:
            state.unlink(missing_ok=True)
