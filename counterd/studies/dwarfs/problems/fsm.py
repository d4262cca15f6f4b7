"""Finite state machines: an Aho-Corasick automaton that finds motifs in DNA."""

import numpy as np

from counterd.studies.dwarfs.devices.base import Array, Device
from counterd.studies.dwarfs.problems.base import Problem

_CHUNK, _MOTIF, _MOTIFS, _MOST_STATES = 256, 8, 64, 512


class Motifs(Problem):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.text = self.random.integers(4, size=size, dtype=np.uint8)
        self.motifs = self.random.integers(4, size=(_MOTIFS, _MOTIF), dtype=np.uint8)
        self.work = size

    def load(self, device: Device) -> None:
        prefixes = {bytes(motif[:end]) for motif in self.motifs for end in range(_MOTIF + 1)}
        ordered = sorted(prefixes, key=lambda prefix: (len(prefix), prefix))
        states = {prefix: state for state, prefix in enumerate(ordered)}
        moves = np.zeros((_MOST_STATES, 4), np.uint16)
        for prefix, state in states.items():
            for letter in range(4):
                seen = prefix + bytes([letter])
                while seen not in states:
                    seen = seen[1:]
                moves[state, letter] = states[seen]
        self._first_final = sum(len(prefix) < _MOTIF for prefix in prefixes)
        self._input = device.upload(self.text), device.upload(moves)
        self.result = device.empty((self.size // _CHUNK,), np.int32)

    def solve(self, device: Device) -> None:
        chunks = self.size // _CHUNK
        device.launch("find_motifs", chunks, *self._input, self.result, chunks, self._first_final)

    def is_right(self, answer: Array) -> bool:
        wanted = np.zeros(4**_MOTIF, bool)
        wanted[self.motifs @ 4 ** np.arange(_MOTIF)[::-1]] = True
        words: Array = np.zeros(self.size - _MOTIF + 1, np.uint16)
        for offset in range(_MOTIF):
            words = words << 2 | self.text[offset : offset + len(words)]
        ends = np.r_[np.zeros(_MOTIF - 1, bool), wanted[words]]
        return np.array_equal(answer, ends.reshape(-1, _CHUNK).sum(axis=1))


PROBLEM = Motifs
