// CRC-32 of each page, 8 bytes at a step. Table k advances a byte past k further bytes.
#define PAGE_WORDS 256

HELPER uint advance(__global const uint *tables, uint word) {
    return tables[768 + (word & 255)] ^ tables[512 + (word >> 8 & 255)] ^
           tables[256 + (word >> 16 & 255)] ^ tables[word >> 24];
}

__kernel void crc32(__global const uint *RESTRICT pages, __global const uint *RESTRICT tables,
                    __global uint *RESTRICT sums, int count) {
    int page = get_global_id(0);
    if (page >= count) return;
    uint crc = ~0u;
    for (int i = page * PAGE_WORDS; i < (page + 1) * PAGE_WORDS; i += 2)
        crc = advance(tables, pages[i + 1]) ^ advance(tables + 1024, pages[i] ^ crc);
    sums[page] = ~crc;
}
