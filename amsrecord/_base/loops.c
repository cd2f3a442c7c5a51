/* Loops over many short pieces, which Python's threads can then run side by side. See loops.py. */
#include "amsrecord_base.h"

#include <unistd.h>

/* Returns how many pieces were read whole, before the first that was not. */
int64_t read_pieces(int fd, int64_t count, const int64_t *addresses, const int64_t *sizes,
                    char *out, const int64_t *places) {
    int64_t i = 0;
    while (i < count && pread(fd, out + places[i], (size_t)sizes[i], addresses[i]) == sizes[i])
        i++;
    return i;
}

/* For each of some arrays that lie `stride` bytes apart, the CRC between each two bounds. */
void crc_pieces(const char *array, int64_t arrays, int64_t stride, const int64_t *bounds,
                int64_t count, uint32_t *crcs) {
    for (; arrays; arrays--, array += stride)
        for (int64_t i = 0; i < count; i++)
            *crcs++ = amsrecord_crc(0, array + bounds[i], (size_t)(bounds[i + 1] - bounds[i]));
}
