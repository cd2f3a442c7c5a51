/* A simulated slow file system, for LD_PRELOAD on Linux.
 *
 * Each call on a path under $SLOWFS_DIR, or on a descriptor opened there, first sleeps for
 * $SLOWFS_MICROSECONDS. Calls from several threads overlap, and bandwidth is not limited. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { MOST_DESCRIPTORS = 4096 };

static char is_slow[MOST_DESCRIPTORS];
long slowfs_calls;

static int delay(int wanted) {
    const char *text = wanted ? getenv("SLOWFS_MICROSECONDS") : NULL;
    long microseconds = text ? atol(text) : 0;
    struct timespec pause = {microseconds / 1000000, microseconds % 1000000 * 1000};
    if (wanted) __atomic_add_fetch(&slowfs_calls, 1, __ATOMIC_RELAXED);
    if (microseconds) nanosleep(&pause, NULL);
    return wanted;
}

static int on_path(const char *path) {
    const char *directory = getenv("SLOWFS_DIR");
    return delay(directory && strncmp(path, directory, strlen(directory)) == 0);
}

static int on_fd(int fd) { return delay(fd >= 0 && fd < MOST_DESCRIPTORS && is_slow[fd]); }

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

#define SLOW(type, name, parameters, arguments, test)                                              \
    type name parameters {                                                                         \
        static __typeof__(&name) real;                                                             \
        if (!real) real = REAL(name);                                                              \
        test;                                                                                      \
        return real arguments;                                                                     \
    }

#define SLOW_OPEN(name)                                                                            \
    int name(const char *path, int flags, ...) {                                                   \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        int slow = on_path(path), fd = REAL(name)(path, flags, va_arg(rest, int));                 \
        va_end(rest);                                                                              \
        if (fd >= 0 && fd < MOST_DESCRIPTORS) is_slow[fd] = (char)slow;                            \
        return fd;                                                                                 \
    }

SLOW_OPEN(open)
SLOW_OPEN(open64)

int fcntl64(int fd, int command, ...) {
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (command == F_OFD_SETLK || command == F_OFD_GETLK) on_fd(fd);
    return REAL(fcntl64)(fd, command, argument);
}

/* clang-format off */
SLOW(int, close, (int fd), (fd), if (on_fd(fd)) is_slow[fd] = 0)
SLOW(ssize_t, read, (int fd, void *to, size_t size), (fd, to, size), on_fd(fd))
SLOW(ssize_t, write, (int fd, const void *from, size_t size), (fd, from, size), on_fd(fd))
SLOW(ssize_t, writev, (int fd, const struct iovec *from, int count), (fd, from, count), on_fd(fd))
SLOW(ssize_t, pread, (int fd, void *to, size_t size, off_t at), (fd, to, size, at), on_fd(fd))
SLOW(ssize_t, pread64, (int fd, void *to, size_t size, off64_t at), (fd, to, size, at), on_fd(fd))
SLOW(ssize_t, pwrite, (int fd, const void *from, size_t size, off_t at), (fd, from, size, at), on_fd(fd))
SLOW(ssize_t, pwrite64, (int fd, const void *from, size_t size, off64_t at), (fd, from, size, at), on_fd(fd))
SLOW(ssize_t, preadv64v2, (int fd, const struct iovec *to, int count, off64_t at, int flags), (fd, to, count, at, flags), on_fd(fd))
SLOW(int, fstat, (int fd, struct stat *status), (fd, status), on_fd(fd))
SLOW(int, fstat64, (int fd, struct stat64 *status), (fd, status), on_fd(fd))
SLOW(int, fsync, (int fd), (fd), on_fd(fd))
SLOW(int, flock, (int fd, int operation), (fd, operation), on_fd(fd))
SLOW(int, ftruncate64, (int fd, off64_t size), (fd, size), on_fd(fd))
SLOW(int, fallocate64, (int fd, int mode, off64_t at, off64_t size), (fd, mode, at, size), on_fd(fd))
SLOW(int, stat64, (const char *path, struct stat64 *status), (path, status), on_path(path))
SLOW(int, lstat64, (const char *path, struct stat64 *status), (path, status), on_path(path))
SLOW(int, mkdir, (const char *path, mode_t mode), (path, mode), on_path(path))
SLOW(int, link, (const char *old, const char *path), (old, path), on_path(path))
SLOW(int, unlink, (const char *path), (path), on_path(path))
/* clang-format on */
