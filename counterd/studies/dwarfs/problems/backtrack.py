"""Backtracking: the number of ways to place N queens."""

import numpy as np

from counterd.studies.dwarfs.devices.base import Array, Device
from counterd.studies.dwarfs.problems.base import Problem

SOLUTIONS = {9: 352, 12: 14_200, 14: 365_596, 16: 14_772_512}  # OEIS A000170
_ROWS_LEFT_AT_LEAST, _MOST_ROWS_PLACED = 7, 5


class Queens(Problem):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        # Of each board and its mirror image, only the one that leans to the low columns is kept.
        columns = np.arange(size)
        first, second = np.meshgrid(columns, columns)
        leans = (first * size + second < (size * size) // 2) & (abs(first - second) > 1)
        boards = _place(_place(np.zeros((3, 1), int), 1 << first[leans]), 1 << second[leans])
        for _ in range(2, min(size - _ROWS_LEFT_AT_LEAST, _MOST_ROWS_PLACED)):
            board, column = np.nonzero(~np.bitwise_or.reduce(boards)[:, None] >> columns & 1)
            boards = _place(boards[:, board], 1 << column)
        self.boards = boards.astype(np.uint32)
        self.work = SOLUTIONS[size]

    def load(self, device: Device) -> None:
        self._boards = device.upload(self.boards)
        self.result = device.empty(self.boards.shape[1:], np.int32)

    def solve(self, device: Device) -> None:
        count = self.boards.shape[1]
        device.launch("queens", count, self._boards, self.result, count, self.size)

    def is_right(self, answer: Array) -> bool:
        return bool(2 * answer.sum() == SOLUTIONS[self.size])


def _place(boards: Array, queens: Array) -> Array:
    columns, left, right = boards | queens
    return np.array([columns, left << 1, right >> 1])


PROBLEM = Queens
