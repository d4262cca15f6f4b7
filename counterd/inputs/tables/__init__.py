"""The one reader of users' tables: CSV and TSV as people and spreadsheets save them."""

from counterd.inputs.tables.columns import column_key, find_column, group_rows, locate, numbers
from counterd.inputs.tables.files import MAX_BYTES, as_table, read_table, read_text

__all__ = [
    "MAX_BYTES",
    "as_table",
    "column_key",
    "find_column",
    "group_rows",
    "locate",
    "numbers",
    "read_table",
    "read_text",
]
