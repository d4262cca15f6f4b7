"""The parts that kernels are put together from: a way to reach data, work on it, and a branch.

Each part is a plain function that numba compiles. A part takes the next one as `then`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types

from counterd.npb.kernels.team import primitive

Part = Callable[..., Any]
BLOCK = 2048  # the turns of one call of an access
ROW = 8  # the numbers in a cache line
_at = np.uint64  # an index without a sign needs no test for wrapping round


@primitive
def keep_branch(_: Any) -> Any:
    """Nothing, but the compiler cannot turn the branch around it into a conditional move."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return types.none(), generate


def works(depth: int) -> dict[str, Part]:
    """Of a value. `depth` says how much."""

    def nothing(x: Any) -> Any:
        return x

    def polynomial(x: Any) -> Any:
        y = x
        for _ in range(depth):
            y = y * x * 0.25 + 0.7
        return y

    def roots(x: Any) -> Any:
        for _ in range(1 + depth // 8):
            x = 1 + 1 / math.sqrt(x)
        return x

    def hashing(x: Any) -> Any:
        bits = np.int64(x * 1e6)
        for _ in range(1 + depth // 2):
            bits = (bits ^ (bits >> 13)) * 0x2545F4914F6CDD1D
        return 1.0 + (bits & 1)

    def library(x: Any) -> Any:
        return 2 + math.sin(x)

    return {each.__name__: each for each in (nothing, polynomial, roots, hashing, library)}


def branches(then: Part) -> dict[str, Part]:
    """Of a value and a coin, which is 0 on the usual way and else 1 to 7."""

    def straight(x: Any, coin: Any) -> Any:
        return then(x)

    def skip(x: Any, coin: Any) -> Any:
        if coin:
            keep_branch()
            x += 0.5
        return then(x)

    def either(x: Any, coin: Any) -> Any:
        if coin:
            keep_branch()
            return then(x + 0.5)
        return x * 0.9 + 0.2

    def nested(x: Any, coin: Any) -> Any:
        if coin:
            keep_branch()
            if coin & 1:
                keep_branch()
                x *= 1.5
            if coin & 2:
                keep_branch()
                x += 0.25
        return then(x)

    def switch(x: Any, coin: Any) -> Any:
        if coin == 1:
            x += 0.5
        elif coin == 2:
            x *= 1.25
        elif coin == 3:
            x = x * x + 1
        elif coin == 4:
            x = max(x, 0.9)
        elif coin == 5:
            x = x + x + 0.1
        elif coin == 6:
            keep_branch()
        return then(x)

    def trips(x: Any, coin: Any) -> Any:
        for _ in range(1 + coin):
            keep_branch()
            x = x * 0.9 + 0.2
        return then(x)

    return {each.__name__: each for each in (straight, skip, either, nested, switch, trips)}


def streams(then: Part) -> dict[str, Part]:
    """Of one block each of `a`, `b` and `c`. They return a number, so that nothing is left out."""

    def total(a: Any, b: Any, c: Any, coins: Any) -> Any:
        result = 0.0
        for i in range(len(a)):
            result += then(a[i], coins[i])
        return result

    def dot(a: Any, b: Any, c: Any, coins: Any) -> Any:
        result = 0.0
        for i in range(len(a)):
            result += then(a[i], coins[i]) * b[i]
        return result

    def triad(a: Any, b: Any, c: Any, coins: Any) -> Any:
        for i in range(len(a)):
            c[i] = then(a[i] + 0.5 * b[i], coins[i])
        return 0.0

    def fill(a: Any, b: Any, c: Any, coins: Any) -> Any:
        for i in range(len(a)):
            c[i] = then(1.0 + i, coins[i])
        return 0.0

    def stencil(a: Any, b: Any, c: Any, coins: Any) -> Any:
        for i in range(len(a) - 2):
            c[i] = then(0.25 * (a[i] + a[i + 1] + a[i + 2] + b[i]), coins[i])
        return 0.0

    def recurrence(a: Any, b: Any, c: Any, coins: Any) -> Any:
        last = 1.0
        for i in range(len(a)):
            last = c[i] = then(0.1 * last + a[i], coins[i])
        return last

    def fields(a: Any, b: Any, c: Any, coins: Any) -> Any:
        for i in range(len(a) // ROW):
            c[i * ROW] = then(a[i * ROW], coins[i])
        return 0.0

    def blocked(a: Any, b: Any, c: Any, coins: Any) -> Any:
        for sweep in range(2 * ROW):
            for i in range(len(a)):
                c[i] = then(a[i] + sweep * b[i], coins[i])
            keep_branch()
        return 0.0

    every = total, dot, triad, fill, stencil, recurrence, fields, blocked
    return {each.__name__: each for each in every}


def scatters(then: Part) -> dict[str, Part]:
    """Of a whole table, and a block of places in it. `links` is a cycle of places in itself."""

    def gather(table: Any, places: Any, links: Any, coins: Any) -> Any:
        result = 0.0
        for i in range(len(places)):
            result += then(table[places[i]], coins[i])
        return result

    def update(table: Any, places: Any, links: Any, coins: Any) -> Any:
        for i in range(len(places)):
            table[places[i]] = 1 + 1e-9 * then(table[places[i]], coins[i])
        return 0.0

    def store(table: Any, places: Any, links: Any, coins: Any) -> Any:
        for i in range(len(places)):
            table[places[i]] = 1 + 1e-9 * then(1.0 + i, coins[i])
        return 0.0

    def hashed(table: Any, places: Any, links: Any, coins: Any) -> Any:
        result, bits = 0.0, _at(places[0])
        for i in range(len(places)):
            bits = bits * _at(6364136223846793005) + _at(1)
            result += then(table[(bits >> _at(32)) * _at(len(table)) >> _at(32)], coins[i])
        return result

    def rows(table: Any, places: Any, links: Any, coins: Any) -> Any:
        result = 0.0
        for i in range(len(places) // ROW):
            row = 0.0
            for j in range(ROW):
                row += table[places[i * ROW + j]]
            result += then(row / ROW, coins[i])
        return result

    def columns(table: Any, places: Any, links: Any, coins: Any) -> Any:
        result, height = 0.0, int(math.sqrt(len(table)))
        for turn in range(0, len(places), height):
            column = table[_at(places[turn] % height) :: height]
            for i in range(min(height, len(places) - turn)):
                result += then(column[i], coins[turn + i])
        return result

    def chase(table: Any, places: Any, links: Any, coins: Any) -> Any:
        result, at = 0.0, links[1]
        for i in range(len(places)):
            at = links[at]
            result += then(1.0 + (at & _at(ROW)), coins[i])
        links[1] = at
        return result

    def hops(table: Any, places: Any, links: Any, coins: Any) -> Any:
        result = 0.0
        for i in range(len(places)):
            result += then(table[links[places[i] // _at(ROW) * _at(ROW)]], coins[i])
        return result

    every = gather, update, store, hashed, rows, columns, chase, hops
    return {each.__name__: each for each in every}
