"""A plan as tables of plain text, which the terminal and the page both show."""

from msgspec import Struct

from shardline.capacity.edits import SchemaAdvice
from shardline.capacity.report import Report
from shardline.capacity.sharding import SAFE_USE
from shardline.capacity.units import PARTITION_READS, PARTITION_WRITES, TABLE_UNITS
from shardline.catalog.model import qualified
from shardline.wording import counted, key_name, large, money, number, percent

TRAFFIC_HINT = "No traffic is stated. Add rates, such as `shardline plan {0}.put=200 {0}.query=50`."


class PlanSection(Struct, frozen=True):
    title: str
    headers: list[str]
    rows: list[list[str]]
    labels: int = 1  # columns of text, before those of numbers
    notes: list[str] = []


def sections(report: Report) -> list[PlanSection]:
    makers = (_sizes, _reads, _writes, _keys, _lopsided, _local_indexes, _throughput, _monthly_cost)
    return [section for make in makers if (section := make(report)).rows]


def traffic_hint(report: Report) -> str:
    return "" if report.has_traffic else TRAFFIC_HINT.format(report.sizes[0].name)


def changes_note(report: Report) -> str:
    if not report.changes:
        return "None, for this traffic." if report.has_traffic else "None are known without traffic."
    return f"With these, DynamoDB costs {money(report.cost_after_changes)} {report.prices.currency} a month."


def change_lines(change: SchemaAdvice) -> list[str]:
    """Valid TOML: all but the lines to add are comments."""
    lines = [f"# {text}" for text in (change.reason, change.once_deployed) if text]
    for edit in change.edits:
        verb = "Add" if not edit.remove else "Replace" if edit.add else "Remove"
        at_end = " at the end" * (not edit.remove and edit.add[0].startswith("["))
        lines.append(f"# {verb} under {edit.section}:" if edit.section else f"# {verb}{at_end}:")
        lines += [f"#   {line.strip()}" for line in edit.remove]
        lines += ["# with:"] * (verb == "Replace")
        lines += edit.add
    return lines


def _unless_zero(rate: float) -> str:
    return number(rate or None)


def _sizes(report: Report) -> PlanSection:
    rows = [
        [
            qualified(size.name, size.index),
            counted(size.sample_rows, "row") if size.basis == "sample" else size.basis,
            number(size.mean_bytes),
            number(size.largest_bytes),
            number(size.overhead_bytes),
            _unless_zero(size.short_names_saving),
            percent(size.present),
            large(size.stored),
        ]
        for size in report.sizes
    ]
    notes = [
        "Overhead is the part of Mean that is Shardline's keys and stamp. Queries pay for it by the byte."
    ]
    if any(size.short_names_saving for size in report.sizes):
        notes.append("Names is what short_names = true under [tables] would take off Mean, on a new stage.")
    if any(size.basis == "guess" for size in report.sizes):
        notes.append("Guesses come from the types. Measure with --sample ENTITY=FILE.")
    if any(size.stored for size in report.sizes):
        notes.append("Items is ENTITY.items or, without it, the sample and a year of new items.")
    headers = ["Item or index entry", "From", "Mean", "Largest", "Overhead", "Names", "Present", "Items"]
    return PlanSection("Sizes as stored, in bytes", headers, rows, 2, notes)


def _reads(report: Report) -> PlanSection:
    rows = [
        [
            f"{qualified(cost.name, cost.index)} {cost.operation}",
            _unless_zero(cost.rate),
            *map(number, (cost.items, cost.eventual, cost.strong, cost.transactional)),
            _unless_zero(round(cost.for_shards, 2)),
            _unless_zero(cost.for_fetches),
        ]
        for cost in report.reads
    ]
    headers = ["Read", "Per s", "Items", "Eventual", "Strong", "Transact", "Shards add", "Fetch adds"]
    note = "A query is one page of one partition. What shards and fetches from the table add is part of Eventual."
    return PlanSection("Read units for each call", headers, rows, 1, [note])


def _writes(report: Report) -> PlanSection:
    rows = [
        [
            f"{cost.name} {cost.operation}",
            _unless_zero(cost.rate),
            number(cost.own.table),
            _unless_zero(sum(cost.own.indexes.values())),
            _unless_zero(sum(units.writes for units in cost.rollups.values())),
            number(cost.write_units),
            _unless_zero(cost.read_units),
        ]
        for cost in report.writes
    ]
    headers = ["Write", "Per s", "Table", "Indexes", "Rollups", "Total", "Read units"]
    notes = ["Rollups cost less at higher rates, since a batch of changes writes each total once."]
    return PlanSection(
        "Write units for each item", headers, rows, 1, notes * any(c.rollups for c in report.writes)
    )


def _keys(report: Report) -> PlanSection:
    rows = [
        [
            qualified(key.name, key.index),
            key_name(key.partition) + " (hot)" * key.hot,
            percent(key.share) + " (guess)" * (key.basis == "guess"),
            number(key.most_writes),
            percent(key.use) if report.has_traffic else "-",
            number(key.shards) + (" of [{}, {}]".format(*key.range) if key.range else ""),
            (number(key.shards_needed) if key.shards_needed else "none do") if report.has_traffic else "-",
        ]
        for key in report.keys
    ]
    headers = ["Access path", "Partition", "Hottest", "Most writes/s", "Load", "Shards", "Needs"]
    note = (
        "Most writes is the rate, over all values, at which the hottest throttles."
        f" Load is one shard of the hottest partition, against DynamoDB's {PARTITION_WRITES:,} write and"
        f" {PARTITION_READS:,} read units a second. Needs is the count that keeps it within {percent(SAFE_USE)}."
    )
    return PlanSection("Keys and shards", headers, rows, 2, [note])


def _lopsided(report: Report) -> PlanSection:
    rows = [
        [
            one.name,
            one.field,
            one.top.value,
            percent(one.top.share),
            number(one.shards_needed if report.has_traffic else None),
        ]
        for one in report.lopsided_fields
    ]
    headers = ["Entity", "Field", "Commonest value", "Share", "Shards it would need"]
    return PlanSection("Fields that would be hot keys", headers, rows, 3)


def _local_indexes(report: Report) -> PlanSection:
    rows = [
        [use.name, number(use.gigabytes), percent(use.use), number(use.months_to_fill)]
        for use in report.local_indexes
        if use.gigabytes
    ]
    return PlanSection(
        "Local indexes", ["Collection", "Largest shard, GB", "Of 10 GB", "Months to fill"], rows
    )


def _throughput(report: Report) -> PlanSection:
    rows = [
        [
            f"index {one.index}" if one.index else "table",
            *map(number, (one.read_units, one.write_units, one.busiest_read_units, one.busiest_write_units)),
        ]
        for one in report.throughput
        if report.has_traffic
    ]
    headers = ["Where", "Read", "Write", "Peak read, one table", "Peak write, one table"]
    needed = "more than there can be" if report.tables_needed is None else report.tables_needed
    note = (
        f"The schema has {counted(report.tables, 'table')} and needs {needed}, at {TABLE_UNITS:,} units each."
    )
    return PlanSection("Units a second", headers, rows, 1, [note])


def _monthly_cost(report: Report) -> PlanSection:
    bill, prices = report.cost, report.prices
    modes = {
        "On demand" + " (now)" * (not report.autoscaled): bill.on_demand,
        "Autoscaled" + " (now)" * report.autoscaled: bill.autoscaled,
    } | ({"Held at the peak": bill.held_at_peak} if report.peak > 1 else {})
    rows = [[mode, *map(money, (c.reads, c.writes, c.storage, c.total))] for mode, c in modes.items()]
    notes = [
        f"Break-even: provisioned capacity is the cheaper from {percent(bill.break_even_use)} average use."
    ]
    if bill.break_even_traffic:
        times = bill.break_even_traffic
        point = f"{percent(times)} of" if times < 1 else f"{number(times)} times"
        notes[0] += f" With its least capacity, autoscaling wins from {point} this traffic."
    if bill.api:
        notes.append(
            f"API Gateway and Lambda add about {money(bill.api)} if every call but ingest is over HTTP."
        )
    if bill.feed:
        notes.append(f"Publishing changes adds about {money(bill.feed)}, for EventBridge and Lambda.")
    notes.append(
        f"Storage is {number(bill.gigabytes)} GB, with backups. Prices: {prices.region}, {prices.as_of}."
    )
    headers = ["Mode", "Reads", "Writes", "Storage", "Total"]
    return PlanSection(f"DynamoDB's cost, {prices.currency} a month", headers, rows, 1, notes)
