// One step of the scaled forward algorithm, for many sequences. An item takes LANES states of one
// sequence. The beliefs before a step sum to the chance of the last symbol, which goes to `scales`.
#define STATES 128
#define LANES 8

__kernel void hmm_forward(__global const float *RESTRICT beliefs, __global float *RESTRICT next,
                          __global const float *RESTRICT transitions,
                          __global const float *RESTRICT emissions,
                          __global const uchar *RESTRICT symbols, __global float *RESTRICT scales,
                          int count, int step) {
    int sequence = get_global_id(0) * LANES / STATES, first = get_global_id(0) * LANES % STATES;
    if (sequence >= count) return;
    __global const float *known = beliefs + sequence * STATES, *onward = transitions + first;
    float total = 0, sum[LANES] = {0};
    for (int from = 0; from < STATES; from++, onward += STATES) {
        total += known[from];
#pragma unroll
        for (int k = 0; k < LANES; k++) sum[k] += known[from] * onward[k];
    }
    __global const float *emitted = emissions + symbols[step * count + sequence] * STATES + first;
    __global float *to = next + sequence * STATES + first;
#pragma unroll
    for (int k = 0; k < LANES; k++) to[k] = sum[k] * emitted[k] / total;
    if (first == 0) scales[step * count + sequence] = total;
}
