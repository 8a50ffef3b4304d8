"""Applies changes to a rollup: read, work out the new totals, commit on condition, and again after a race."""

from msgspec import Struct
from msgspec.structs import replace

from shardline.aws.failures import AwsError
from shardline.aws.retry import pause
from shardline.catalog.layout import Layout
from shardline.errors import Unavailable
from shardline.format.router import Address
from shardline.rollups.contributions import Contributions, Group
from shardline.rollups.extremes import look_up_extremes
from shardline.rollups.items import GroupItems
from shardline.rollups.recipe import Recipe
from shardline.rollups.update import GroupUpdate
from shardline.table.actions import Action
from shardline.table.backend import Backend
from shardline.table.tables import MAX_ACTIONS

Parcel = list[Group]  # what goes into one transaction


class Folded(Struct, frozen=True):
    applied: int = 0  # changes, without those that had been applied before
    left_out: int = 0  # items that no group can hold, and totals that an index cannot

    def __add__(self, other: "Folded") -> "Folded":
        return Folded(self.applied + other.applied, self.left_out + other.left_out)


def fold(backend: Backend, changes: Contributions, deadline: float, width: int = 16) -> Folded:
    """With `width` transactions in flight. Raises Unavailable at the deadline; what was done is skipped next time."""
    work = plan_series(changes.recipe, changes.take())
    done = backend.scheduler.map(_Folder(backend, changes, deadline).run, work, width)
    return sum(done, Folded(left_out=changes.left_out))


def plan_series(recipe: Recipe, groups: list[Group]) -> list[list[Parcel]]:
    """The parcels of a series go one after another. No group is in two, so a worker never races itself."""
    most = recipe.changes_per_transaction
    series: list[list[Parcel]] = []
    room = 0
    for group in sorted(groups, key=lambda group: -len(group.changes)):
        runs = [group.changes[start : start + most] for start in range(0, len(group.changes), most)]
        parcels = [[replace(group, changes=run)] for run in runs]
        needed = recipe.actions * (1 + len(runs[-1]))
        if len(runs) == 1 and needed <= room:
            series[-1][-1].append(group)
            room -= needed
        else:
            series.append(parcels)
            room = MAX_ACTIONS - needed
    return series


class _Folder:
    def __init__(self, backend: Backend, changes: Contributions, deadline: float) -> None:
        self._backend, self._tables, self._deadline = backend, backend.tables, deadline
        self._changes, self._recipe = changes, changes.recipe
        self._path = changes.layout.table(changes.recipe.rollup.name)

    def run(self, parcels: list[Parcel]) -> Folded:
        folded, failures = Folded(), 0
        while parcels and (layout := self._layout()):
            if self._backend.scheduler.monotonic() >= self._deadline:
                raise Unavailable(f"no time was left for {self._recipe.rollup.name}")
            parcel = parcels.pop()
            updates = self._updates(layout, parcel)
            actions = _distinct([update.actions() for update in updates])
            if self._layout() is not layout:  # or a total could land behind the backfill of a new index
                parcels.append(parcel)
                continue
            try:
                if every := [action for some in actions for action in some]:
                    self._tables.attempt(self._tables.transaction(every), self._deadline, failures)
            except AwsError as error:
                # If the transaction did go through, the next read shows it.
                parcels += _parcels_after(error, parcel, actions)
                failures += 1
                if not pause(self._backend.scheduler, failures, self._deadline):
                    raise error.out_of_time() from error
            else:
                failures = 0
                folded += Folded(
                    sum(len(s.applied) for s in updates), sum(s.items.unindexed for s in updates)
                )
        return folded

    def _layout(self) -> Layout | None:
        """None once the rollup has been removed or begun anew, when its own backfill covers these changes."""
        current, source = self._backend.lease.current(), self._recipe.source.name
        layouts = (
            one for one in (current, current.succeeding) if one.has(self._recipe.rollup.name, self._path)
        )
        if (layout := next(layouts, None)) and layout.table(source) != self._changes.layout.table(source):
            raise Unavailable(f"the items of {source} have moved, so their changes must be read anew")
        return layout

    def _updates(self, layout: Layout, parcel: Parcel) -> list[GroupUpdate]:
        groups = [GroupItems(layout, self._recipe, group) for group in parcel]
        addresses = [address for items in groups for address in items.addresses()]
        stored = self._tables.get_many(addresses, True, self._deadline).items
        for items in groups:
            looked = (
                self._changes.looked_at(items.group, c, stored.get(c.source)) if c.source else c
                for c in items.group.changes
            )
            items.group = replace(items.group, changes=list(filter(None, looked)))
        updates = [GroupUpdate(items, stored, self._backend.now()) for items in groups]
        for update in updates:
            look_up_extremes(self._tables, update)
        return updates


def _distinct(actions: list[list[Action]]) -> list[list[Action]]:
    """Two groups may check one source item, which a transaction can name only once."""
    first: dict[Address, Action] = {}
    return [
        [action for action in some if first.setdefault(action.address, action) is action] for some in actions
    ]


def _parcels_after(error: AwsError, parcel: Parcel, actions: list[list[Action]]) -> list[Parcel]:
    """A group that lost a race goes alone, since a cancelled transaction is billed for all that it held."""
    if error.bad_item and len(parcel) > 1:
        return [[group] for group in parcel]
    if not (error.retryable or error.condition_failed):
        raise error
    owners = [number for number, some in enumerate(actions) for _ in some]
    failed = {owners[number] for number in error.failed_actions}
    others = [group for number, group in enumerate(parcel) if number not in failed]
    return [[parcel[number]] for number in failed] + ([others] if others else [])
