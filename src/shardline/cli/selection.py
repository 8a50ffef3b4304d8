"""How `shardline restore` and `shardline erase` are told their items, and say which those are."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from shardline.cli.options import Pairs, conditions_argument

if TYPE_CHECKING:
    from shardline.schema.selection import Selection


def selection_options(command: Callable[..., None]) -> Callable[..., None]:
    """Hands the command one `selection` value."""

    @click.option("--tenant", metavar="T", help="This tenant's items, in each entity that has `tenant`.")
    @click.argument("entity", required=False)
    @conditions_argument
    @wraps(command)
    def run(tenant: str | None, entity: str | None, conditions: Pairs, **given: Any) -> None:
        from shardline.schema.selection import Selection

        command(selection=Selection(tenant, entity, conditions), **given)

    return run


def selection_text(selection: "Selection", entities: Iterable[str]) -> str:
    tests = [f"tenant {selection.tenant}"] * (selection.tenant is not None)
    options: dict[str, list[str]] = {}
    for name, value in selection.conditions:
        if name.endswith("__in"):
            options.setdefault(name.removesuffix("__in"), []).append(repr(value))
        else:
            tests.append(f"{name}={value}")
    for name, values in options.items():
        tests.append(f"{name}={values[0]}" if len(values) == 1 else f"({name}={' or '.join(values)})")
    return f"All items of {', '.join(entities)}" + (f" with {' and '.join(tests)}" if tests else "")
