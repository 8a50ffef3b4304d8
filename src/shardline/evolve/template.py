"""The values in the stack's template that depend on the stage's catalog, which a synth cannot see. Pure."""

import json

from shardline import names
from shardline.catalog.compile import first_catalog, sort_prefixes, with_schema
from shardline.catalog.model import Catalog
from shardline.format.images import prefix_filter
from shardline.schema.model import Schema


def template_values(stored: Catalog | None, schema: Schema) -> dict[str, str]:
    """The guard's attributes. Its whole answer must fit in 4 KB."""
    following = with_schema(stored, schema) if stored else first_catalog(schema)
    values = {names.GUARD_FILTER: _stream_filter(following, stored or following)}
    as_written = schema.physical_indexes
    for number, index in enumerate(following.schema.physical_indexes.values()):
        partition, sort, held = names.guard_attributes(number)
        values[sort] = index.key_attributes[1]
        if not index.local:
            values[partition] = index.key_attributes[0]
        if index.attributes:
            # The template holds the fields' own names, which may be too long for this answer.
            differ = index.attributes != as_written[index.name].attributes
            values[held] = (names.LIST_SEPARATOR.join(index.attributes) + names.LIST_END) * differ
    return values


def _stream_filter(following: Catalog, stored: Catalog) -> str:
    """Lambda discards for good what the filter stops, and the deploy may yet roll back.

    So it also passes the sources of the rollups that this deploy removes.
    """
    sides = (following, stored, stored.overlaid(stored.successors))
    sources = {name for catalog in sides for name in catalog.schema.source_by_rollup.values()}
    prefixes = [prefix for name in sources for prefix in sort_prefixes(following, name)]
    return json.dumps(list(map(prefix_filter, sorted(prefixes))), separators=(",", ":"))
