// Map: each dart is a hash of its number, so any order gives the same count. Reduce: by group.
#define DARTS_PER_ITEM 256

// The finishing step of MurmurHash3.
HELPER uint scramble(uint x) {
    x = (x ^ x >> 16) * 0x85EBCA6Bu;
    x = (x ^ x >> 13) * 0xC2B2AE35u;
    return x ^ x >> 16;
}

__kernel void throw_darts(__global int *total, int items) {
    __local int hits[GROUP];
    uint item = get_global_id(0);
    int mine = 0;
    for (uint dart = 0; dart < DARTS_PER_ITEM; dart++) {
        uint bits = scramble(item * DARTS_PER_ITEM + dart), x = bits & 0x7FFF, y = bits >> 17;
        mine += x * x + y * y < 1u << 30;
    }
    hits[get_local_id(0)] = item < items ? mine : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        int sum = 0;
        for (int i = 0; i < GROUP; i++) sum += hits[i];
        atomic_add(total, sum);
    }
}
