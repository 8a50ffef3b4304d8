"""Every kind of change to a schema, with its verdict and what follows from it."""

from enum import Enum, StrEnum

from msgspec import Struct


class Verdict(StrEnum):
    WORKS = "works"
    BACKFILLED = "backfilled"
    MOVED = "moved"
    REFUSED = "refused"


_WORKS, _BACKFILLED, _MOVED, _REFUSED = Verdict
_NEW_STAGE = (
    "Move the data to a new stage: deploy one, then `shardline export`, `shardline load` and cut over."
)
_UNTIL_FLIP = "Calls that need the change get 503 until the move has flipped."
_RENAME = "Add an index under a new name and deploy. Once it is ready, remove the old name from every entity."


class Kind(Enum):
    """One for each row of the table in docs/changing-the-schema.md, in its order.

    `advice` says what to expect, or for a refused change the steps that do work.
    """

    SETTINGS = _WORKS, ""
    SHORT_NAMES = _WORKS, "It applies to fields that are added from now on."
    ACCESS = _WORKS, "It applies to stored items too."
    SOURCE = _WORKS, ""
    SOURCE_REMOVED = _WORKS, "Its queue stays, and nothing reads it. Let it empty first."
    PUBLISH = _WORKS, "It applies to changes from the end of the deploy on."
    ENTITY_ADDED = _WORKS, ""
    ENTITY_REMOVED = _WORKS, "Its items stay stored until `shardline sweep ENTITY`."
    ENTITY_RESTORED = _WORKS, "Its items come back."
    FIELD_ADDED = _WORKS, "Older items read as null, or the default."
    FIELD_REMOVED = _WORKS, "Its values stay stored until `shardline sweep ENTITY.FIELD`."
    FIELD_RENAMED = _WORKS, "Stored values stay, and answers use the new name."
    FIELD_REPLACED = _WORKS, 'The new field starts empty. If this is a rename, give it `was = "<old name>"`.'
    FIELD_RESTORED = _WORKS, "Values that are still stored come back."
    FIELD_OPTIONAL = _WORKS, ""
    FIELD_FILLED = _WORKS, "Items without it read as the default."
    FIELD_DEFAULT = _WORKS, "It applies to later writes only."
    FIELD_RULES = _WORKS, "It applies to later writes only."
    FIELD_UNDERIVED = _WORKS, "Stored values stay, and writers give the field from now on."
    FIELD_WIDENED = _WORKS, ""
    INDEX_GROWN = _WORKS, "Nothing moves."
    SHARD_RANGE = _WORKS, "Partitions that are split stay so."
    MOVE_UNDONE = _WORKS, "The move is undone, and its copies are swept."
    INDEX_REMOVED = _WORKS, ""
    INDEX_INCLUDE = _WORKS, ""
    UNIQUE_REMOVED = _WORKS, ""
    ROLLUP_REMOVED = _WORKS, ""

    INDEX_ADDED = _BACKFILLED, "Queries that need it get 503 until it is complete."
    UNIQUE_ADDED = (
        _BACKFILLED,
        "It holds in full once `shardline status` shows its job done; that lists any duplicates.",
    )
    ROLLUP_ADDED = _BACKFILLED, "It answers 503 until it is complete."
    ROLLUP_CHANGED = _BACKFILLED, "The old one answers until the new one is complete."

    SHARDS = _MOVED, ""
    TABLE_COUNT = _MOVED, ""
    ENTITY_BEHIND = _MOVED, "Its items come back, and its whole collection moves."
    KEYS = _MOVED, _UNTIL_FLIP
    KEY_WIDENED = _MOVED, "A number that the old type cannot hold gets 503 until the move has ended."
    APPEND_ONLY = _MOVED, "It applies once the move has flipped."
    EXPIRES = _MOVED, "It applies once the move has flipped. What has expired by now stays expired."
    FIELD_DERIVED = _MOVED, _UNTIL_FLIP
    INDEX_KEYS = _MOVED, _UNTIL_FLIP

    NAME = _REFUSED, "Deploy the new one beside it, then `shardline export`, `shardline load` and cut over."
    FEWER_TABLES = _REFUSED, _NEW_STAGE
    IDENTITY = (
        _REFUSED,
        "A key may gain or lose only fields that are derived from its others. Or add a new entity, and load it.",
    )
    MOVE_BUSY = (
        _REFUSED,
        "Wait until `shardline status` shows no move, or deploy the earlier schema to undo it.",
    )
    BESIDE_MOVE = _REFUSED, "Deploy the move first, and this once it has ended."
    ERASING = _REFUSED, "Wait until `shardline status` shows the erasure done."
    BEING_SWEPT = _REFUSED, "Wait until `shardline status` shows the sweep done."
    NEWEST_BY = _REFUSED, _NEW_STAGE
    LOCAL_INDEX = _REFUSED, f"Use a global index. Or: {_NEW_STAGE}"
    FIELD_TYPE = (
        _REFUSED,
        "Keep the deployed type, also to undo the rest of a deploy. Or add a field under a new name.",
    )
    FIELD_MERGED = (
        _REFUSED,
        "Remove `was`. Or, for the old values in place of the new: remove the field, deploy, then add it with `was`.",
    )
    FIELD_REQUIRED = _REFUSED, "Give it a default, or make it optional."
    FIELD_UNFILLED = _REFUSED, "Keep a default, or add a field under a new name."
    FIELD_IN_USE = (
        _REFUSED,
        "Leave it optional. For a global index: remove the index, deploy, then add it back with the change.",
    )
    UNIQUE_DERIVED = _REFUSED, "Add a derived field under a new name, and make that unique."
    ROLLUP_INDEX = _REFUSED, _RENAME
    INDEX_PROJECTION = _REFUSED, _RENAME
    TWO_INDEXES = _REFUSED, "Deploy one at a time. `shardline check --stage` tells when the next may go."
    INDEX_BUSY = _REFUSED, "Wait, then deploy again."
    INDEX_CAPACITY = (
        _REFUSED,
        "Raise the least of the index's own `capacity` until it is ready, or switch to on demand first.",
    )
    TABLES_BUSY = (
        _REFUSED,
        "Deploy one change at a time. `shardline check --stage` tells when the next may go.",
    )
    ROLLUP_HISTORY = (
        _REFUSED,
        "Add the new rollup under another name; it starts from the items that are still stored.",
    )
    ROLLUP_NAME = _REFUSED, "Choose another name."
    RETAINED = _REFUSED, "Deploy the schema that they have first, then the change."

    verdict: Verdict
    advice: str

    def __new__(cls, verdict: Verdict, advice: str) -> "Kind":
        kind = object.__new__(cls)
        # Numbered, or kinds with the same verdict and advice would be one.
        kind._value_, kind.verdict, kind.advice = len(cls.__members__), verdict, advice
        return kind

    def at(self, where: str, what: str) -> "SchemaChange":
        return SchemaChange(self, where, what)


class SchemaChange(Struct, frozen=True):
    kind: Kind
    where: str  # a key of the schema file
    what: str

    @property
    def refused(self) -> bool:
        return self.kind.verdict is Verdict.REFUSED

    def __str__(self) -> str:
        return f"{self.where}: {self.what}. {self.kind.advice}".rstrip()
