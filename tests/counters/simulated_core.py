"""What the known kernels do to a core, and what each code of a Skylake or a Zen 4 counts of it."""

from typing import NamedTuple

from counterd.collectors.counters.kernels.runner import KernelError

RUN_NS, GHZ = 20_000_000, 3


class Work(NamedTuple):
    """Of one operation, or as a share of the slots."""

    cycles: float
    branches: float = 0
    wrong_guesses: float = 0
    loads: float = 0
    stores: float = 0
    misses: int = 0  # the levels of cache that each load misses
    walks: float = 0
    prefetched: float = 0
    frontend: float = 0.02
    wasted: float = 0
    waiting: float = 0  # for data, as a share of the cycles


WORK = {
    "additions": Work(0.28),
    "branches": Work(3, branches=1),
    "loads": Work(0.5, loads=1),
    "stores": Work(1, stores=1),
    "coin_flips": Work(20, branches=2, wrong_guesses=0.5, frontend=0.2, wasted=0.5),
    "jumps": Work(5, branches=1, frontend=0.9),
    "products": Work(4),
    "scalar": Work(0.5),
    "vector": Work(0.5),
    "chase_l2": Work(19, branches=1, loads=1, misses=1, waiting=0.7),
    "chase_l3": Work(70, branches=1, loads=1, misses=2, waiting=0.9),
    "chase_memory": Work(300, branches=1, loads=1, misses=3, prefetched=0.9, waiting=0.95),
    "chase_pages": Work(350, branches=1, loads=1, misses=3, walks=1, waiting=0.95),
    "stream": Work(15, branches=1, loads=1, prefetched=1, waiting=0.8),
}
INTEL_WIDTHS = {1: 0x3C7, 2: 0x4C7, 4: 0x18C7, 8: 0x60C7, 16: 0x80C7}
CONTROLLERS = 4


def skylake(work, kernel, instructions):
    cycles, missed = work.cycles, [work.loads * (work.misses > level) for level in range(3)]
    counts = {
        0x19C: 4 * cycles * work.frontend,
        0x2C2: instructions,
        0x10E: instructions + 4 * cycles * work.wasted,
        0x23C: cycles / 100,
        0x13C: cycles / 100,
        0x412E: missed[2] + work.prefetched,
        **dict(zip((0x8D1, 0x10D1, 0x20D1), missed, strict=True)),
        0x60006A3: cycles * work.waiting * missed[2],
        0x140014A3: cycles * work.waiting,
        0x40004A3: max(cycles - instructions, 0),
        0xC5: work.wrong_guesses,
        0xC4: work.branches,
        0xE08: work.walks,
        0x81D0: work.loads,
        0x82D0: work.stores,
        0x304: (missed[2] + work.prefetched) / CONTROLLERS,
        2: 20e-9 * 2**32 * cycles,
    }
    if flops := kernel.loop.flops:
        times = 2 if "FMA" in kernel.name else 1
        counts[INTEL_WIDTHS[flops // times]] = times
    return counts


def zen4(work, kernel, instructions):
    slots, missed = 6 * work.cycles, [work.loads * (work.misses > level) for level in range(3)]
    return {
        0x1000001A0: slots * work.frontend,
        0x100001EA0: slots * (1 - work.frontend - work.wasted) - instructions,
        0x7AA: instructions + slots * work.wasted,
        0xC1: instructions,
        0xA2D6: work.cycles * work.waiting,
        0x2D6: max(work.cycles - instructions, 0),
        **dict(zip((0xDF43, 0x964, 0x4843), missed, strict=True)),
        0xFF72: work.prefetched,
        0xC3: work.wrong_guesses,
        0xC2: work.branches,
        0x1F03: kernel.loop.flops,
        0x408: kernel.kind == "scalar",
        0x3808: kernel.kind == "vector",
        0xF045: work.walks,
        0x129: 1.03 * work.loads,  # some are speculated
        0x229: 1.03 * work.stores,
        0x10A: missed[2] + work.prefetched,
        2: 20e-9 * 2**32 * work.cycles,
    }


class Rates(dict):
    def get(self, code, _):
        return super().get(code, 0)


class SimulatedRunner:
    """Takes the place of the child process. `fault` may change the counts of any run."""

    pid = 4242

    def __init__(self, linux, processor):
        self.linux, self.processor = linux, processor
        self.fault, self.illegal = lambda counts, kernel: None, ()

    def load(self, kernel):
        if kernel.name in self.illegal:
            raise KernelError("Illegal instruction")
        self.kernel, self.work = kernel, WORK[kernel.kind]
        self.turns = round(RUN_NS * GHZ / self.work.cycles / kernel.loop.operations)
        return self.turns

    def run(self):
        loop = self.kernel.loop
        instructions = loop.instructions / loop.operations
        counts = self.processor(self.work, self.kernel, instructions)
        counts |= {"cycles": self.work.cycles, "instructions": instructions}
        self.fault(counts, self.kernel)
        pace, usual = self.turns * loop.operations / RUN_NS, self.linux.rates
        self.linux.rates = Rates({code: count * pace for code, count in counts.items()})
        self.linux.run(RUN_NS)
        self.linux.rates = usual
        return RUN_NS / 1e9

    def close(self):
        pass
