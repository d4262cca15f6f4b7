// Counts the motifs that end in each chunk of the text. An item reads MOTIF - 1 letters before its
// chunk to find its state. States from `first_final` on have seen a whole motif.
#define CHUNK 256
#define MOTIF 8
#define MOST_STATES 512

__kernel void find_motifs(__global const uchar *RESTRICT text, __global const ushort *RESTRICT moves,
                          __global int *RESTRICT counts, int chunks, int first_final) {
    __local ushort table[4 * MOST_STATES];
    for (int i = get_local_id(0); i < 4 * MOST_STATES; i += GROUP) table[i] = moves[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    int chunk = get_global_id(0);
    if (chunk < chunks) {
        int state = 0, found = 0;
        for (int at = max(0, chunk * CHUNK - MOTIF + 1); at < (chunk + 1) * CHUNK; at++) {
            state = table[4 * state + text[at]];
            found += state >= first_final;
        }
        counts[chunk] = found;
    }
}
