"""Brings a file that is about to be written up to today's format.

sqlite-utils imports pandas, so this module is loaded only when there is a file to migrate.
"""

from collections.abc import Callable

from sqlite_utils import Database, Migrations

from counterd.store.format import Connection, version_of
from counterd.store.layout import columns_of, definitions
from counterd.store.versions import FORMAT_VERSION, Step, steps_after


def migrate(connection: Connection) -> None:
    """In one transaction: after a kill or a full disk the file is as it was."""
    database = Database(connection, execute_plugins=False, recursive_triggers=False)
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        migrations = Migrations("counterd")
        for step in steps_after(version_of(connection)).values():
            migrations(name=step.name)(_migration(step))
        migrations.apply(database)
        # The version in the header says which steps a file has had, in a new file too.
        database.table(migrations.migrations_table).drop()
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _migration(step: Step) -> Callable[[Database], None]:
    return lambda database: _apply(step, database)


def _apply(step: Step, database: Database) -> None:
    for table, name, value in step.columns:
        if name in database.table(table).columns_dict:
            continue  # an earlier step has just made the table, with all of today's columns
        (kind,) = (column.type for column in columns_of(table) if column.name == name)
        database.execute(f"ALTER TABLE {table} ADD COLUMN [{name}] {kind}")
        if value != "NULL":
            database.execute(f"UPDATE {table} SET [{name}] = {value}")
    for view in step.views:
        database.execute(f"DROP VIEW IF EXISTS {view}")
    for name in (*step.tables, *step.views):
        for statement in definitions(name):
            database.execute(statement)
