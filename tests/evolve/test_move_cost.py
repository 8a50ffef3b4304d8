import re

from shardline.catalog.model import Timing
from shardline.evolve.move_cost import move_cost
from shardline.table.facts import TableFacts
from tests.support.engines import catalog_of

FACTS = TableFacts(items=1000, size=409_600)
ENTITY = 'name = "s"\n[entities.e]\npartition = ["id"]\nfields = { id = "int", kind = "string" }\n'
ROLLUP = '[rollups.kinds]\nof = "e"\npartition = ["kind"]\nvalues = { n = "count" }\n'


def test_a_moves_cost_counts_the_reads_of_rollups_and_of_the_feed():
    def reads(source):
        catalog = catalog_of(source)
        return re.findall(r"(\S+) read units", move_cost(FACTS, catalog.schema, catalog.timing))[0]

    assert [reads(ENTITY + more) for more in ("", "publish = true\n", ROLLUP)] == ["300", "1,300", "6,300"]


def test_a_short_move_takes_one_minute():
    catalog = catalog_of(ENTITY)
    assert move_cost(FACTS, catalog.schema, Timing(settle=4)).endswith("in 1 minute.")
