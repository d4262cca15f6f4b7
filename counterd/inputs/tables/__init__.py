"""The one reader of users' tables: CSV and TSV as people and spreadsheets save them."""
