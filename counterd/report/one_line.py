"""A verdict as one line of `key=value` words, for accounting records and mail."""

import re

from counterd.report.verdict import Verdict
from counterd.verdict.requests import Efficiency


def one_line(verdict: Verdict, job: str | None = None) -> str:
    """No value needs quoting, and what is not known is left out."""
    interference, memory = verdict.interference, verdict.peak_memory
    limit = verdict.memory_limit if verdict.ended == "out-of-memory" else None
    request = verdict.request
    efficiency = request.efficiency if request else Efficiency()
    words = {
        "job": job or (request and request.allocation.spoken_id) or verdict.name,
        "ended": None if verdict.ended in ("exit", "signal") else verdict.ended,
        "limit_mib": limit and round(limit / 2**20),
        "label": verdict.label,
        "confidence": verdict.confidence,
        "elapsed_s": verdict.elapsed_s,
        "cpus_used": verdict.cpus_used,
        "cpus": verdict.cpus_allotted,
        "peak_mib": memory and round(memory / 2**20),
        "cpu_efficiency": efficiency.cpus,
        "memory_efficiency": efficiency.memory,
        "gpu_efficiency": efficiency.gpus,
        "slowed_by": interference["cause"],
        "slowdown": interference["slowdown"] if interference["detected"] else None,
        "imbalance": verdict.ranks.imbalance if verdict.ranks else None,
        "exit": verdict.exit_code,
    }
    return " ".join(f"{key}={_word(value)}" for key, value in words.items() if value is not None)


def _word(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2f}".rstrip("0").rstrip(".")
    return re.sub(r"[^\w.+-]", "_", str(value), flags=re.ASCII)[:64]
