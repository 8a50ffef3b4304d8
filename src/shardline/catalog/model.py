"""The catalog: all that a client needs to know about a stage, as data."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from shardline.cached import cached_property
from shardline.format.paths import TABLE, AccessPath, Prefixes
from shardline.schema.hashed import HashedCondition
from shardline.schema.model import Entity, Schema

# What this release can do. A catalog says which level its readers and its writers need.
LEVEL = 2


class Resources(Struct, frozen=True):
    """Where the rest of the stack is, so that a client needs nothing but the table's name."""

    api_url: str = ""
    queue_url: str = ""
    dead_letter_url: str = ""
    backfill_queue_url: str = ""
    sources: dict[str, str] = {}  # the URL of each one's queue


class Timing(Struct, frozen=True):
    """In seconds. Every client takes these from the catalog, so that all agree."""

    lease: float = 10.0  # how long a client may use a catalog before it looks again
    # After this long, nothing that was encoded under an earlier catalog is still on its way to a table:
    # the lease, the 10 s deadline of a write, and a margin.
    settle: float = 25.0
    refilter: float = 300.0  # Lambda may take minutes to apply a new filter to a stream


class Part(Struct, frozen=True):
    """What can be built anew: a rollup, or an index of an entity or a rollup."""

    entity: str
    index: str | None = None

    def __str__(self) -> str:
        return qualified(self.entity, self.index)


class Job(Struct, frozen=True, omit_defaults=True):
    """Long work for the Lambda workers. Its name is its key in `Catalog.jobs`."""

    kind: str  # which step function does it; a later release may know more
    id: int  # the version of the catalog that began it
    segments: int  # of each table; 0 if there is nothing to scan
    part: Part | None = None  # which readers avoid until the job is done
    # Of a sweep: the items to delete. Of an erasure: the rollups as it began
    prefixes: tuple[Prefixes, ...] = ()
    entity: str = ""  # of a sweep of attributes: whose, and which
    attributes: tuple[str, ...] = ()
    split: str = ""  # if it goes through this split's ranges, one to a segment, and not through the tables


class Storage(Struct, frozen=True, omit_defaults=True):
    """An entity, and how its items are stored."""

    entity: Entity
    paths: dict[str, AccessPath]  # by name, the table first
    # Of a rollup whose source has moved: the source as it was stored, by whose keys the rollup still knows items.
    counted: "Storage | None" = None

    @property
    def table(self) -> AccessPath:
        return self.paths[TABLE]

    def with_each_path(self, change: Callable[[AccessPath], AccessPath]) -> "Storage":
        return replace(self, paths={name: change(path) for name, path in self.paths.items()})


class Move(Struct, frozen=True, omit_defaults=True):
    """Items are kept on two sides. Readers use the catalog's own, and writers keep the other in step.

    In "mirror" the other side is the one to come, and a job fills it. Then the sides change places, and in
    "flip" the other is the one that was left.
    """

    step: Literal["mirror", "flip"]
    began: int  # epoch seconds
    others: dict[str, Storage]  # by entity
    segments: int  # for its jobs
    split: str = ""  # its name, if the sides differ only in the shards of one partition
    partition: str = ""  # the hash of that
    flip_limits: tuple[int, ...] = ()  # each `flip_by` so far

    @property
    def flip_by(self) -> int:
        """Epoch seconds. An item that is due by then keeps its expiry on the other side, so it cannot come back."""
        return max(self.flip_limits, default=0)


class Erasure(Struct, frozen=True, omit_defaults=True):
    """It holds against whatever was sent or stored before it."""

    id: int  # the version of the catalog that began it
    at: int  # epoch microseconds
    salt: str
    conditions: dict[str, tuple[HashedCondition, ...]]  # by entity
    items: int = 0  # that it erased. Each count is set when its step ends
    cleared: int = 0  # dead letters that lost erased records, and no others
    dropped: int = 0  # dead letters that went as a whole, as they could not be read

    @property
    def name(self) -> str:
        """Of its job."""
        return f"erasure {self.id}"


class Catalog(Struct, frozen=True, omit_defaults=True, dict=True):
    settings: Schema  # without its entities
    entities: dict[str, Storage]  # rollups too
    format: int  # by which new paths are laid out
    id: str = ""  # tells these tables from others that had their name
    version: int = 1  # rises with every change
    readers_need: int = 2  # a LEVEL
    writers_need: int = 2
    resources: Resources = Resources()
    timing: Timing = Timing()
    rollups_since: int = 0  # epoch seconds. Earlier stream records are left to the rollups' backfills
    published_since: dict[str, int] = {}  # by entity, in epoch seconds. The feed skips earlier stream records
    flipped_at: int = 0  # epoch seconds: when readers last went over to the new side of a move
    moved_since: int = 0  # and when that move began
    left: dict[str, Storage] = {}  # the keys that each published entity last moved from, for the feed
    receipt_tables: int = 0  # how many tables receipts and reservations spread over, if no longer all
    jobs: dict[str, Job] = {}
    move: Move | None = None
    erasures: tuple[Erasure, ...] = ()  # of the last 36 days, in order
    successors: dict[str, Storage] = {}  # rollups that are being built beside the ones that answer
    withdrawn: tuple[Part, ...] = ()  # writers keep these whole, but a deploy is about to remove them
    # What only a deploy looks at:
    ids: dict[str, str] = {}  # what stands for each entity and collection in keys, removed ones too
    index_attributes: dict[str, tuple[str, str]] = {}  # the partition and sort attributes of each index name
    attributes: dict[str, dict[str, str]] = {}  # by entity, the field of every attribute that there has been
    placements: int = 0  # how many have been made with a prefix of their own
    generations: dict[str, int] = {}  # the latest of each part, by its name; 0 if absent
    ledger: dict[str, str] = {}  # the type of every field that there has ever been, by `qualified` name
    older_values: dict[str, str] = {}  # each `Field.older` as text, those of removed fields too
    removed: dict[str, Storage] = {}  # entities whose items are still stored, as they were last deployed

    @cached_property
    def schema(self) -> Schema:
        return replace(self.settings, entities={name: own.entity for name, own in self.entities.items()})

    @property
    def with_removed(self) -> dict[str, Storage]:
        """Every entity whose items are stored."""
        return self.removed | self.entities

    @property
    def stored_entities(self) -> dict[str, Entity]:
        return {name: own.entity for name, own in self.with_removed.items()}

    @property
    def other_side(self) -> dict[str, Storage]:
        """Empty unless a move is under way."""
        return self.move.others if self.move else {}

    @property
    def unready(self) -> set[Part]:
        return {*self.withdrawn, *(job.part for job in self.jobs.values() if job.part)}

    def attribute_of(self, field: str) -> str:
        """Of a field in the ledger."""
        entity, _, name = field.partition(".")
        return next(attribute for attribute, own in self.attributes[entity].items() if own == name)

    def has_had(self, entity: Entity, field: str) -> bool:
        """Whether stored items may hold it."""
        return field in entity.fields or qualified(entity.name, field) in self.ledger

    def overlaid(self, entities: dict[str, Storage]) -> "Catalog":
        return replace(self, entities=self.entities | entities, move=None, successors={})

    def with_each_storage(self, change: Callable[[Storage], Storage]) -> "Catalog":
        """Each that writers keep: the entities, the rollups' successors and the other side of a move."""

        def each(side: dict[str, Storage]) -> dict[str, Storage]:
            return {name: change(own) for name, own in side.items()}

        move = self.move and replace(self.move, others=each(self.move.others))
        return replace(self, entities=each(self.entities), successors=each(self.successors), move=move)

    def with_job(self, name: str, kind: str, segments: int = 0, **details: Any) -> "Catalog":
        """One that the next version begins."""
        return replace(self, jobs=self.jobs | {name: Job(kind, self.version + 1, segments, **details)})

    def under(self, stack: str) -> "Catalog":
        """As it is in the tables of this stack, which may be a restored copy of another's."""
        settings = self.settings
        if stack == settings.stack:
            return self
        name = settings.name if stack.startswith(f"{settings.name}-") else stack.rpartition("-")[0]
        # The queues and the API are still those of the stack that it came from.
        return replace(
            self, settings=replace(settings, name=name, stage=stack[len(name) + 1 :]), resources=Resources()
        )


def qualified(entity: str, member: str | None) -> str:
    return entity if member is None else f"{entity}.{member}"
