"""Makes a file of an earlier format read like one of today's, without writing to it.

SQLite looks a name up among a connection's temporary tables and views first. So a missing table
becomes an empty temporary one, and a table that lacks a column is hidden by a view that adds it.
"""

from functools import cache

from counterd.store.format import Connection
from counterd.store.layout import definitions
from counterd.store.versions import steps_after


def present_as_current(connection: Connection, version: int) -> None:
    for statement in _stand_ins(version):
        connection.execute(statement)


@cache
def _stand_ins(version: int) -> list[str]:
    steps = steps_after(version).values()
    missing = dict.fromkeys(name for step in steps for name in (*step.tables, *step.views))
    widened: dict[str, str] = {}
    for step in steps:
        # One level for each step, not for each column: SQLite's parser allows about fifteen.
        for table in dict.fromkeys(
            each.table for each in step.columns if each.table not in missing
        ):
            added = [f"{value} AS [{name}]" for of, name, value in step.columns if of == table]
            narrower = f"({widened[table]})" if table in widened else f"main.{table}"
            widened[table] = f"SELECT *, {', '.join(added)} FROM {narrower}"
    return [
        *(f"CREATE TEMP VIEW {table} AS {query}" for table, query in widened.items()),
        *(definitions(name)[0].replace("CREATE", "CREATE TEMP", 1) for name in missing),
    ]
