"""Each trait of a job's profile in words."""

from typing import NamedTuple

from counterd.classifiers.core.traits import RANKED


class TraitWords(NamedTuple):
    title: str
    much: str
    little: str


def _amount_of(noun: str) -> TraitWords:
    much, little = ("many", "few") if noun.endswith("s") else ("much", "little")
    return TraitWords(noun, f"{much} {noun}", f"{little} {noun}")


TRAIT_WORDS = {
    "asleep": TraitWords("asleep", "often asleep", "always busy"),
    "io": TraitWords("input and output", "waits for I/O", "little I/O"),
    "kernel": TraitWords("in the kernel", "busy in the kernel", "few system calls"),
    "sync": TraitWords("locks, barriers", "waits for its threads", "few locks"),
    "communication": TraitWords("in MPI", "waits in MPI", "little communication"),
    "gpu_compute": TraitWords("GPU arithmetic", "computes on a GPU", "little GPU work"),
    "gpu_memory": TraitWords("GPU memory", "streams GPU memory", "little GPU traffic"),
    "gpu_latency": TraitWords("GPU latency", "underuses its GPU", "few GPU stalls"),
    "streaming": TraitWords("streams memory", "streams memory", "little streaming"),
    "scattered": TraitWords("scattered access", "scattered memory access", "orderly memory access"),
    "cached": TraitWords(
        "shared cache", "works in the shared cache", "little use of the shared cache"
    ),
    "near_float": _amount_of("floating point"),
    "near_branch": _amount_of("branches"),
    "on_divide": _amount_of("divisions"),
    "code_lines": TraitWords("size of hot code", "long loop bodies", "tight loops"),
    "near_integer": _amount_of("integer work"),
    "near_load": _amount_of("loads"),
    "near_store": _amount_of("stores"),
    "llc_fills_pki": _amount_of("memory traffic"),
    "socket_lines_pki": _amount_of("memory traffic"),
    "llc_mpki": _amount_of("waits for memory loads"),
    "ipc": TraitWords("IPC", "many instructions a cycle", "few instructions a cycle"),
    "l2_fills_pki": _amount_of("traffic beyond L2"),
    "l2_mpki": _amount_of("L2 misses"),
    "l1_mpki": _amount_of("L1 misses"),
    "dtlb_mpki": _amount_of("TLB misses"),
    "icache_mpki": _amount_of("instruction misses"),
    "branch_mpki": _amount_of("mispredicted branches"),
    "branch_share": _amount_of("branches"),
    "load_share": _amount_of("loads"),
    "store_share": _amount_of("stores"),
    "vector_share": _amount_of("vector operations"),
    "stall_share": _amount_of("stalls"),
    "memory_bound": _amount_of("stalls on memory loads"),
    "backend_bound": _amount_of("back-end stalls"),
    "frontend_bound": _amount_of("front-end stalls"),
    "bad_speculation": _amount_of("work thrown away"),
    "retiring": _amount_of("useful work a cycle"),
}
for _name, _rank in RANKED.items():
    TRAIT_WORDS.setdefault(_rank, TRAIT_WORDS[_name])
