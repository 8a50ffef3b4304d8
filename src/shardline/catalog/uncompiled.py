"""Opens the catalog of release 0.1.0, which held the schema as TOML. Its first change stores it compiled."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from shardline.catalog.compile import first_catalog, with_schema
from shardline.catalog.model import Catalog, Job, Part, Resources, Timing
from shardline.schema.model import Entity
from shardline.schema.parse import parse_schema


class _Uncompiled(Struct):
    source: str
    stage: str
    version: int = 1
    resources: Resources = Resources()
    generations: dict[str, int] = {}
    building: tuple[str, ...] = ()
    ledger: dict[str, str] = {}
    fills: dict[str, str] = {}
    backfills: dict[str, dict[str, int]] = {}
    removed: dict[str, str] = {}
    timing: Timing = Timing()


def compiled(text: str, field_type: Callable[[type, Any], Any]) -> Catalog:
    old = msgspec.json.decode(text, type=_Uncompiled)
    source = re.sub(r"""(\bafter\s*=\s*)(""|'')""", r'\1"0s"', old.source)  # as that release read it
    schema = parse_schema(source, old.stage, "the deployed schema")
    parts = {name: Part(*name.split(".")) for name in (*old.building, *old.backfills)}
    first = first_catalog(schema, format=1)
    attributes = {entity: dict(own) for entity, own in first.attributes.items()}
    for entity, _, field in (name.partition(".") for name in old.ledger):
        attributes.setdefault(entity, {})[field] = field
    catalog = replace(
        first,
        entities={},
        attributes=attributes,
        version=old.version,
        resources=old.resources,
        timing=old.timing,
        jobs={
            name: Job("index" if parts[name].index else "rollup", job["id"], job["segments"], parts[name])
            for name, job in old.backfills.items()
        },
        withdrawn=tuple(parts[name] for name in old.building if name not in old.backfills),
        generations=old.generations,
        ledger=old.ledger,
        older_values=old.fills,
    )
    gone = {name: msgspec.json.decode(e, type=Entity, dec_hook=field_type) for name, e in old.removed.items()}
    catalog = with_schema(catalog, replace(schema, entities=gone))
    return with_schema(replace(catalog, entities={}, removed=catalog.entities), schema)
