"""Parses `[sources]`."""

from shardline.schema.model import Entity, EventSource
from shardline.schema.section import Section

MAX_SOURCES = 20  # each is named in the ingest function's policy, which takes 10 KB
MAX_PATH_STEPS = 16


def parse_sources(root: Section, entities: dict[str, Entity]) -> dict[str, EventSource]:
    sources = {name: _source(name, section, entities) for name, section in root.children("sources")}
    if len(sources) > MAX_SOURCES:
        fix = "Let producers whose messages look alike share one."
        raise root.error("sources", f"there are {len(sources)}, and a service takes {MAX_SOURCES}", fix)
    return sources


def _source(name: str, section: Section, entities: dict[str, Entity]) -> EventSource:
    section.allow("entity", "record", "at", "unknown")
    entity = section.require("entity", str, '"<entity>"')
    section.known("entity", entity, entities, "an entity")
    unknown = section.get("unknown", str)
    if unknown not in (None, "reject", "ignore"):
        raise section.error("unknown", f"cannot be {unknown!r}", 'Write "reject" or "ignore".')
    return EventSource(name, entity, _path(section, "record"), _path(section, "at"), unknown == "ignore")


def _path(section: Section, key: str) -> tuple[str, ...]:
    text = section.get(key, str)
    steps = () if text is None else tuple(text.split("."))
    if "" in steps or len(steps) > MAX_PATH_STEPS or steps[:1] == ("$",):
        fix = f'Write up to {MAX_PATH_STEPS} keys with dots between them, such as "detail.user".'
        raise section.error(key, f"cannot read {text!r}", fix)
    return steps
