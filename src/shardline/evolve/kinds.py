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
    """`advice` says what to expect, or for a refused change the steps that do work."""

    SETTINGS = "Change capacity or `[api]`", _WORKS, ""
    SHORT_NAMES = "Change `short_names`", _WORKS, "It applies to fields that are added from now on."
    ACCESS = "Change `tenant` or `shared`", _WORKS, "It applies to stored items too."
    SOURCE = "Add a source, or change its mapping", _WORKS, ""
    SOURCE_REMOVED = (
        "Remove or rename a source",
        _WORKS,
        "Its queue stays, and nothing reads it. Let it empty first.",
    )
    PUBLISH = "Change `publish`", _WORKS, "It applies to changes from the end of the deploy on."
    ENTITY_ADDED = "Add an entity", _WORKS, ""
    ENTITY_REMOVED = "Remove an entity", _WORKS, "Its items stay stored until `shardline sweep ENTITY`."
    ENTITY_RESTORED = "Add a removed entity again", _WORKS, "Its items come back."
    FIELD_ADDED = (
        "Add a field that is optional or has a default",
        _WORKS,
        "Older items read as null, or the default.",
    )
    FIELD_REMOVED = "Remove a field", _WORKS, "Its values stay stored until `shardline sweep ENTITY.FIELD`."
    FIELD_RENAMED = "Rename a field, with `was`", _WORKS, "Stored values stay, and answers use the new name."
    FIELD_REPLACED = (
        "Remove a field and add another of its type, without `was`",
        _WORKS,
        'The new field starts empty. If this is a rename, give it `was = "<old name>"`.',
    )
    FIELD_RESTORED = "Add a removed field again", _WORKS, "Values that are still stored come back."
    FIELD_OPTIONAL = "Make a field optional", _WORKS, ""
    FIELD_FILLED = "Make a field required, with a default", _WORKS, "Items without it read as the default."
    FIELD_DEFAULT = "Change a default", _WORKS, "It applies to later writes only."
    FIELD_RULES = "Change a field's rules or `generate`", _WORKS, "It applies to later writes only."
    FIELD_UNDERIVED = "Remove `from`", _WORKS, "Stored values stay, and writers give the field from now on."
    FIELD_WIDENED = "Widen `int` or `float` to `decimal`, outside keys", _WORKS, ""
    INDEX_GROWN = "Give a global index more `shards`", _WORKS, "Nothing moves."
    SHARD_RANGE = "Change the most of a range of `shards`", _WORKS, "Partitions that are split stay so."
    MOVE_UNDONE = (
        "Deploy the earlier schema during a move",
        _WORKS,
        "The move is undone, and its copies are swept.",
    )
    INDEX_REMOVED = "Remove an index", _WORKS, ""
    INDEX_INCLUDE = "Change `include` within what a shared index already holds", _WORKS, ""
    UNIQUE_REMOVED = "Remove a list from `unique`", _WORKS, ""
    ROLLUP_REMOVED = "Remove a rollup", _WORKS, ""

    INDEX_ADDED = "Add a global index", _BACKFILLED, "Queries that need it get 503 until it is complete."
    UNIQUE_ADDED = (
        "Add a list to `unique`",
        _BACKFILLED,
        "It holds in full once `shardline status` shows its job done; that lists any duplicates.",
    )
    ROLLUP_ADDED = "Add a rollup", _BACKFILLED, "It answers 503 until it is complete."
    ROLLUP_CHANGED = (
        "Change a rollup's values, keys or shards",
        _BACKFILLED,
        "The old one answers until the new one is complete.",
    )

    SHARDS = "Change an entity's `shards`", _MOVED, ""
    TABLE_COUNT = "Raise `tables.count`", _MOVED, ""
    ENTITY_BEHIND = (
        "Add a removed entity again that has changed, or missed a move",
        _MOVED,
        "Its items come back, and its whole collection moves.",
    )
    KEYS = "Regroup or reorder an entity's `partition`, `sort` or `collection`", _MOVED, _UNTIL_FLIP
    KEY_WIDENED = (
        "Widen a field of any key, or of a rollup's `min` or `max`, to `decimal`",
        _MOVED,
        "A number that the old type cannot hold gets 503 until the move has ended.",
    )
    APPEND_ONLY = "Change `append_only`", _MOVED, "It applies once the move has flipped."
    EXPIRES = (
        "Change `expires`",
        _MOVED,
        "It applies once the move has flipped. What has expired by now stays expired.",
    )
    FIELD_DERIVED = (
        "Derive a field from one that stored items already have, or change `fold`",
        _MOVED,
        _UNTIL_FLIP,
    )
    INDEX_KEYS = "Change a global index's `partition` or `sort`, or lower its `shards`", _MOVED, _UNTIL_FLIP

    NAME = (
        "Change `name` or the stage of a deployed construct",
        _REFUSED,
        "Deploy the new one beside it, then `shardline export`, `shardline load` and cut over.",
    )
    FEWER_TABLES = "Lower `tables.count`", _REFUSED, _NEW_STAGE
    IDENTITY = (
        "Change which fields tell items apart",
        _REFUSED,
        "A key may gain or lose only fields that are derived from its others. Or add a new entity, and load it.",
    )
    MOVE_BUSY = (
        "Change what is being moved, or move more, during a move",
        _REFUSED,
        "Wait until `shardline status` shows no move, or deploy the earlier schema to undo it.",
    )
    BESIDE_MOVE = (
        "Add an entity to a collection that moves, or a rollup on a field that a move derives",
        _REFUSED,
        "Deploy the move first, and this once it has ended.",
    )
    ERASING = (
        "Move items, or remove a field that an erasure goes by, during that erasure",
        _REFUSED,
        "Wait until `shardline status` shows the erasure done.",
    )
    BEING_SWEPT = (
        "Add an entity or a field that is being swept",
        _REFUSED,
        "Wait until `shardline status` shows the sweep done.",
    )
    NEWEST_BY = "Change `newest_by`", _REFUSED, _NEW_STAGE
    LOCAL_INDEX = (
        "Add or change a local index, or remove its last use",
        _REFUSED,
        f"Use a global index. Or: {_NEW_STAGE}",
    )
    FIELD_TYPE = (
        "Change a field's type otherwise, even after removing it",
        _REFUSED,
        "Keep the deployed type, also to undo the rest of a deploy. Or add a field under a new name.",
    )
    FIELD_MERGED = (
        "Add `was` to a field that was deployed without it",
        _REFUSED,
        "Remove `was`. Or, for the old values in place of the new: remove the field, deploy, then add it with `was`.",
    )
    FIELD_REQUIRED = (
        "Add a required field, or make one required, without a default",
        _REFUSED,
        "Give it a default, or make it optional.",
    )
    FIELD_UNFILLED = (
        "Leave a field optional with no default, when older items read as its default",
        _REFUSED,
        "Keep a default, or add a field under a new name.",
    )
    FIELD_IN_USE = (
        "Make a field required that an index's key, `unique`, `expires` or a derived field uses",
        _REFUSED,
        "Leave it optional. For a global index: remove the index, deploy, then add it back with the change.",
    )
    UNIQUE_DERIVED = (
        "Derive anew a field that `unique` uses",
        _REFUSED,
        "Add a derived field under a new name, and make that unique.",
    )
    ROLLUP_INDEX = "Change the keys of a rollup's index, or lower its `shards`", _REFUSED, _RENAME
    INDEX_PROJECTION = (
        "Change what a global index holds, by `include` or by sharing its name",
        _REFUSED,
        _RENAME,
    )
    TWO_INDEXES = (
        "Add or remove two global indexes in one deploy",
        _REFUSED,
        "Deploy one at a time. `shardline check --stage` tells when the next may go.",
    )
    INDEX_BUSY = (
        "Add or remove a global index while DynamoDB is creating or deleting one",
        _REFUSED,
        "Wait, then deploy again.",
    )
    INDEX_CAPACITY = (
        "Add a global index with less write capacity than the autoscaled tables have now",
        _REFUSED,
        "Raise the least of the index's own `capacity` until it is ready, or switch to on demand first.",
    )
    TABLES_BUSY = (
        "Switch between on demand and autoscaled, or turn on the stream, while a global index comes or goes",
        _REFUSED,
        "Deploy one change at a time. `shardline check --stage` tells when the next may go.",
    )
    ROLLUP_HISTORY = (
        "Change a rollup of an entity that expires",
        _REFUSED,
        "Add the new rollup under another name; it starts from the items that are still stored.",
    )
    ROLLUP_NAME = "Give a rollup the name of a removed entity or collection", _REFUSED, "Choose another name."
    RETAINED = (
        "Change the tables while importing them into a new stack",
        _REFUSED,
        "Deploy the schema that they have first, then the change.",
    )

    def __init__(self, label: str, verdict: Verdict, advice: str) -> None:
        self.label, self.verdict, self.advice = label, verdict, advice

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
