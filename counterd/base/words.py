"""Quantities as people say them."""


def duration(seconds: float) -> str:
    if 0 < seconds < 1e-5:
        return f"{seconds * 1e9:,.4g} ns"
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{rest:02d}s"
    return f"{minutes // 60}h{minutes % 60:02d}m"


def clock(seconds: float, *, tenths: bool = False) -> str:
    """A moment in a job, such as 3:10 or 1:03:10."""
    whole, tenth = divmod(round(seconds * 10), 10) if tenths else (round(seconds), None)
    minutes, rest = divmod(whole, 60)
    text = f"{minutes // 60}:{minutes % 60:02d}" if minutes >= 60 else str(minutes)
    return f"{text}:{rest:02d}" + ("" if tenth is None else f".{tenth}")


def size(count: float) -> str:
    unit = "B"
    for larger in ("KiB", "MiB", "GiB", "TiB", "PiB"):
        if count < 999.5:
            break
        count, unit = count / 1024, larger
    return f"{count:.2g} {unit}" if count < 9.95 else f"{count:.0f} {unit}"


def percent(share: float) -> str:
    return "<1%" if 0 < share <= 0.005 else f"{share:.0%}"


def plural(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}" + ("" if count == 1 else "s")
