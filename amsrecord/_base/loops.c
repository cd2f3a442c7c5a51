/* Loops over many short pieces, which Python's threads can then run side by side. See loops.py. */
#include "amsrecord_base.h"

#include <unistd.h>

/* Reads pieces into the `room` bytes at `out`. Returns 0 unless all were read whole. */
int read_pieces(int fd, const int64_t *pieces, int64_t count, char *out, int64_t room) {
    const int64_t *addresses = pieces, *sizes = pieces + count, *places = sizes + count;
    for (int64_t i = 0; i < count; i++) {
        if (places[i] < 0 || sizes[i] < 0 || sizes[i] > room - places[i]) return 0;
        if (pread(fd, out + places[i], (size_t)sizes[i], addresses[i]) != sizes[i]) return 0;
    }
    return 1;
}

/* For each of some arrays that lie `stride` bytes apart, the CRC between each two bounds. */
void crc_pieces(const char *array, int64_t arrays, int64_t stride, const int64_t *bounds,
                int64_t count, uint32_t *crcs) {
    for (; arrays; arrays--, array += stride)
        for (int64_t i = 0; i < count; i++)
            *crcs++ = amsrecord_crc(0, array + bounds[i], (size_t)(bounds[i + 1] - bounds[i]));
}

static inline void join(const char *restrict planes, int width, int64_t values,
                        char *restrict out) {
    for (int64_t i = 0; i < values; i++)
        for (int byte = 0; byte < width; byte++)
            out[i * width + byte] = planes[byte * values + i];
}

/* Undoes HDF5's shuffle filter. The compiler vectorizes that only where it knows the width. */
void join_planes(const char *planes, int64_t chunks, int width, int64_t values, char *out) {
    for (; chunks; chunks--, planes += width * values, out += width * values) {
        if (width == 4)
            join(planes, 4, values, out);
        else if (width == 8)
            join(planes, 8, values, out);
        else
            join(planes, width, values, out);
    }
}
