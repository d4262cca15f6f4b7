"""Vectors of five and 5x5 blocks, as tuples, which the compiler keeps in registers."""

from counterd.npb.kernels.jit import Floats, inlined

Vector = tuple[float, float, float, float, float]
Block = tuple[Vector, Vector, Vector, Vector, Vector]  # rows

ZERO: Vector = (0.0, 0.0, 0.0, 0.0, 0.0)
ZERO_BLOCK: Block = (ZERO, ZERO, ZERO, ZERO, ZERO)
IDENTITY: Block = (
    (1.0, 0.0, 0.0, 0.0, 0.0),
    (0.0, 1.0, 0.0, 0.0, 0.0),
    (0.0, 0.0, 1.0, 0.0, 0.0),
    (0.0, 0.0, 0.0, 1.0, 0.0),
    (0.0, 0.0, 0.0, 0.0, 1.0),
)


@inlined
def load(array: Floats, index: int) -> Vector:
    row = array[index]
    return row[0], row[1], row[2], row[3], row[4]


@inlined
def store(array: Floats, index: int, x: Vector) -> None:
    row = array[index]
    row[0], row[1], row[2], row[3], row[4] = x


@inlined
def add(x: Vector, a: float, y: Vector) -> Vector:
    """x + a y"""
    return x[0] + a * y[0], x[1] + a * y[1], x[2] + a * y[2], x[3] + a * y[3], x[4] + a * y[4]


@inlined
def add_block(x: Block, a: float, y: Block) -> Block:
    """x + a y"""
    return (
        add(x[0], a, y[0]),
        add(x[1], a, y[1]),
        add(x[2], a, y[2]),
        add(x[3], a, y[3]),
        add(x[4], a, y[4]),
    )


@inlined
def dot(x: Vector, y: Vector) -> float:
    return x[0] * y[0] + x[1] * y[1] + x[2] * y[2] + x[3] * y[3] + x[4] * y[4]


@inlined
def apply(m: Block, x: Vector) -> Vector:
    return dot(m[0], x), dot(m[1], x), dot(m[2], x), dot(m[3], x), dot(m[4], x)


@inlined
def _mix_rows(x: Vector, m: Block) -> Vector:
    partial = add(add(add(ZERO, x[0], m[0]), x[1], m[1]), x[2], m[2])
    return add(add(partial, x[3], m[3]), x[4], m[4])


@inlined
def multiply(a: Block, b: Block) -> Block:
    return (
        _mix_rows(a[0], b),
        _mix_rows(a[1], b),
        _mix_rows(a[2], b),
        _mix_rows(a[3], b),
        _mix_rows(a[4], b),
    )


@inlined
def _eliminate(row: Vector, pivot_row: Vector) -> Vector:
    return add((row[1], row[2], row[3], row[4], 0.0), -row[0], pivot_row)


@inlined
def _exchange(m: Block) -> Block:
    """One Gauss-Jordan step on the first pivot, then rows and columns move round by one."""
    top = add(ZERO, 1 / m[0][0], (m[0][1], m[0][2], m[0][3], m[0][4], 1.0))
    return (
        _eliminate(m[1], top),
        _eliminate(m[2], top),
        _eliminate(m[3], top),
        _eliminate(m[4], top),
        top,
    )


@inlined
def invert(m: Block) -> Block:
    """The inverse, without pivoting."""
    return _exchange(_exchange(_exchange(_exchange(_exchange(m)))))
