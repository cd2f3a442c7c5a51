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

/* Four columns at a time, so that the compiler can write each row's part as one vector. */
static inline void weave(const char *restrict columns, int64_t count, int64_t stride, size_t width,
                         int64_t rows, char *restrict out, int64_t row_bytes) {
    for (; count >= 4; count -= 4, columns += 4 * stride, out += 4 * width)
        for (int64_t row = 0; row < rows; row++)
            for (int i = 0; i < 4; i++)
                memcpy(out + row * row_bytes + i * width, columns + i * stride + row * width,
                       width);
    for (; count; count--, columns += stride, out += width)
        for (int64_t row = 0; row < rows; row++)
            memcpy(out + row * row_bytes, columns + row * width, width);
}

/* Turns columns of 4 or 8 bytes a value into rows, a few at a time so that they stay cached. */
void join_columns(const char *columns, int64_t count, int64_t stride, int64_t width, int64_t rows,
                  char *out, int64_t row_bytes) {
    for (int64_t first = 0; first < rows; first += 128) {
        const int64_t some = rows - first < 128 ? rows - first : 128;
        if (width == 4)
            weave(columns + first * 4, count, stride, 4, some, out + first * row_bytes, row_bytes);
        else
            weave(columns + first * 8, count, stride, 8, some, out + first * row_bytes, row_bytes);
    }
}
