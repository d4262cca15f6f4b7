"""The user's own lines, what the job waited for, and its time in MPI and in an interpreter."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from counterd.classifiers.core.runtimes import interpreter_of
from counterd.classifiers.core.sampling import LEAST_SAMPLES
from counterd.collectors.samples.maps import GENERATED
from counterd.store.queries.stacks import has_stacks
from counterd.store.stacks import NAMING, WaitRow
from counterd.verdict.judgement import Judgement
from counterd.verdict.library_calls import library_call
from counterd.verdict.measurements import Measurements
from counterd.verdict.parts import MOST_LINES, Hotspot, Interpreted, Line, MpiCall, Wait
from counterd.verdict.places import Place, Places
from counterd.verdict.statements import Caveat, Gap, Unmeasured, WithoutLines, WithoutNames
from counterd.verdict.step import Stage, Step

_FEWEST_OF_ITS_OWN, _FEWEST_FOR_A_SPLIT = 5, 15  # samples, for a share to be given
_LEAST_SHARE, _WORTH_TELLING, _MOST_OF_THE_TIME, _NEARLY_ALL = 0.005, 0.1, 0.5, 0.8


def add_lines(measured: Measurements, judgement: Judgement) -> Judgement:
    own_s = measured.whole.time.own
    if not (own_s and judgement.phases and has_stacks(measured.job)):
        return judgement
    places = measured.places(judgement.phases)
    waits = tuple(_waits(places, own_s))[:MOST_LINES]
    own = [
        place
        for place in places.by_key.values()
        if place.frame.is_own and place.samples >= _FEWEST_OF_ITS_OWN
        if place.seconds >= _LEAST_SHARE * own_s
        if places.samples >= LEAST_SAMPLES or place.by_wait
    ]
    own.sort(key=lambda place: -place.seconds)
    lines = tuple(_line(place, places, own_s) for place in own[:MOST_LINES])
    interpreter = _interpreted(places)
    is_unread = interpreter and interpreter.language == "Python" and not places.tree.has_python
    gaps: list[Gap] = list(_without_lines(measured, places, own_s))
    was_named = measured.job.fact(NAMING)
    if was_named and not (gaps or lines or interpreter):
        gaps += _without_names(judgement.hotspots)
    return replace(
        judgement,
        remarks=(*judgement.remarks, *([Caveat.PYTHON_UNREAD] if is_unread else [])),
        lines=lines,
        waits=waits or judgement.waits,
        mpi_calls=tuple(_mpi_calls(places, own_s)),
        interpreter=interpreter,
        not_measured=(*judgement.not_measured, *gaps),
    )


def _line(place: Place, places: Places, own_s: float) -> Line:
    frame, label = place.frame, places.label(place)
    is_python = frame.library is None and place.sampled_s
    is_known = is_python and sum(map(Counter.total, place.sites.values())) >= _FEWEST_FOR_A_SPLIT
    return Line(
        frame.file,
        frame.line,
        frame.function,
        place.seconds / own_s,
        label,
        interpreter=place.interpreted_s / place.sampled_s if is_known else None,
        waits_for=places.main_wait(place),
        calls=library_call(place, places) if is_python else None,
    )


def _waits(places: Places, own_s: float) -> Iterator[Wait]:
    """A file is one wait, whichever calls were made on it."""
    by_target = defaultdict[object, dict[WaitRow, float]](lambda: defaultdict(float))
    lines = defaultdict[object, dict[Place, float]](lambda: defaultdict(float))
    looks = Counter[object]()
    for place in places.by_key.values():
        for number, seconds in place.by_wait.items():
            if row := places.waits.get(number):
                by_target[row.kind, row.target][row] += seconds
                lines[row.kind, row.target][place] += seconds
    for piece in (piece for pool in places.pools for piece in pool.pieces):
        if row := places.waits.get(piece.wait):
            looks[row.kind, row.target] += piece.samples
    for key, rows in sorted(by_target.items(), key=lambda item: -sum(item[1].values())):
        share, main = sum(rows.values()) / own_s, max(rows, key=rows.__getitem__)
        if looks[key] >= _FEWEST_OF_ITS_OWN and share >= _LEAST_SHARE:
            place = max(lines[key], key=lines[key].__getitem__)
            is_placed = place.frame.is_own and lines[key][place] >= _NEARLY_ALL * share * own_s
            calls, moved = (
                sum(getattr(row, name) or 0 for row in rows) for name in ("calls", "bytes")
            )
            yield Wait(
                main.kind,
                main.target,
                share,
                main.file_system,
                main.call,
                calls or None,
                moved / calls if calls else None,
                place.frame.file if is_placed else None,
                place.frame.line if is_placed else None,
            )


def _mpi_calls(places: Places, own_s: float) -> Iterator[MpiCall]:
    seconds, samples = defaultdict[str, float](float), Counter[str]()
    for piece in (piece for pool in places.pools for piece in pool.pieces):
        if call := places.tree.chains[piece.stack].mpi_call:
            seconds[call] += piece.seconds
            samples[call] += piece.samples
    for call in sorted(seconds, key=seconds.__getitem__, reverse=True)[:MOST_LINES]:
        if samples[call] >= _FEWEST_OF_ITS_OWN:
            yield MpiCall(call, seconds[call] / own_s)


def _interpreted(places: Places) -> Interpreted | None:
    seconds, samples = defaultdict[str | None, float](float), 0
    for piece in (piece for pool in places.pools for piece in pool.pieces if piece.site):
        if piece.state == "user":
            library = places.tree.chains[piece.stack].library
            seconds[library and interpreter_of(library)] += piece.seconds
            samples += piece.samples
    language = max(filter(None, seconds), key=seconds.__getitem__, default=None)
    if language is None or samples < LEAST_SAMPLES:
        return None
    return Interpreted(language, seconds[language] / sum(seconds.values()))


def _without_lines(measured: Measurements, places: Places, own_s: float) -> Iterator[WithoutLines]:
    naming, seconds = measured.job.fact(NAMING), defaultdict[str | None, float](float)
    for place in places.by_key.values():
        seconds[place.frame.library] += 0.0 if place.frame.line else place.seconds
    for path in (*naming.without_lines, *naming.changed, *naming.unread) if naming else ():
        least = 0.0 if naming and path in naming.unread else _WORTH_TELLING
        if naming and seconds[name := path.rpartition("/")[2]] > least * own_s:
            yield WithoutLines(name, path in naming.changed, path in naming.unread)


def _without_names(hotspots: Sequence[Hotspot]) -> Iterator[Gap]:
    for name, library, share in hotspots:
        if name is None and share >= _MOST_OF_THE_TIME:
            yield Unmeasured.GENERATED_NAMES if library == GENERATED else WithoutNames(library)


STEP = Step(Stage.EXPLAIN, add_lines)
