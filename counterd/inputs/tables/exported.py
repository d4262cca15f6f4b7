"""Tables in the other forms that `counterd export` writes, as CSV for the one reader."""

import io
import json
import re

from counterd.base.errors import CounterdError

_PARQUET = b"PAR1"
_JSON = re.compile(rb'\s*\{\s*"\w+":\s*\[\s*\{\s*"job":\s*"(?:[^"\\]|\\.)*",\s*"run":')


def is_exported(head: bytes) -> bool:
    return head.startswith(_PARQUET) or bool(_JSON.match(head))


def as_csv(data: bytes, most_bytes: int) -> str:
    """`most_bytes` limits a Parquet table once it is unpacked."""
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    is_parquet = data.startswith(_PARQUET)
    try:
        if not is_parquet:
            (rows,) = json.loads(data).values()
            return pd.DataFrame(rows, dtype=object).to_csv(index=False)
        text = io.StringIO()
        for batch in pq.ParquetFile(io.BytesIO(data)).iter_batches(1024):
            rows = batch.to_pandas(integer_object_nulls=True, ignore_metadata=True)
            rows.to_csv(text, index=False, header=not text.tell())
            if text.tell() > most_bytes:
                raise CounterdError(f"unpacked, it passes {most_bytes >> 20} MiB; split it")
    except (pa.ArrowException, OSError, ValueError, TypeError, RecursionError):
        kind = "Parquet" if is_parquet else "JSON"
        raise CounterdError(f"its {kind} is cut short or damaged; write it again") from None
    return text.getvalue()
