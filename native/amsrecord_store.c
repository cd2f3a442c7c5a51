/* One rank's file: claiming it, creating it, resuming it and rolling it back.
 *
 *     ABSENT, READY --change--> FAILED --it returns--> UNSYNCED --sync--> READY
 *
 * S1. The state is FAILED before the first write of a change.
 * S2. What memory holds of the file serves only READY. Out of FAILED, all is read again.
 * S3. `stored` is what the file shows. `committed` is what survives: with fsync, it moves only
 *     after a sync that followed every write since the last good one.
 * S4. No error of a write, a sync or a close is swallowed. */
#include "amsrecord_internal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* A name beside the file that neither AMS nor amsrecord takes for data. */
static void hidden(const amsrecord *rec, const char *suffix, char *name, size_t size) {
    snprintf(name, size, "%s/.%s.%s", rec->folder, rec->name, suffix);
}

enum { LONGEST_PATH = 4096 + 300 };

/* No committed row is ever under a hidden name alone, so at worst a stray name is left. */
static void drop_lock_file(amsrecord *rec) {
    char name[LONGEST_PATH];
    struct stat ours, there;
    int inherited = rec->pid != getpid();
    if (rec->lock_file.fd < 0) return;
    hidden(rec, "lock", name, sizeof name);
    if (!inherited && !fstat(rec->lock_file.fd, &ours) && !stat(name, &there) &&
        ours.st_ino == there.st_ino)
        unlink(name);
    amsrecord_io_close(&rec->lock_file, inherited);
}

static Hold hold_of(const amsrecord *rec) { return rec->lock_file.fd < 0 ? ALONE : SHARED; }

/* After a kill, whoever may write to the directory must be able to take the lock. */
static void share_lock_file(const amsrecord *rec) {
    struct stat folder, own;
    if (stat(rec->folder, &folder) || fstat(rec->lock_file.fd, &own)) return;
    mode_t writers = folder.st_mode & 0022;
    if (writers) (void)fchmod(rec->lock_file.fd, (own.st_mode & 0666) | writers | writers << 1);
}

/* Takes a hidden lock file beside the path, and the file itself if there is one. */
static int claim(amsrecord *rec) {
    char name[LONGEST_PATH];
    rec->file.path = rec->lock_file.path = rec->path;
    hidden(rec, "lock", name, sizeof name);
    int code = amsrecord_io_lock(&rec->lock_file, name, O_CREAT, LOCK_FILE);
    /* A full quota must not stop a restart. The file's own lock then does the job. */
    if (code == AMSRECORD_ERROR_LOCKED || (code && access(rec->path, F_OK))) return code;
    if (!code) share_lock_file(rec);
    return amsrecord_io_lock(&rec->file, rec->path, 0, hold_of(rec));
}

static void want_no_change(amsrecord *rec) {
    for (size_t i = 0; i < rec->columns + 2; i++)
        rec->arrays[i].wanted = rec->arrays[i].length;
}

/* Cuts the file to these rows and entries of the step index. Then it finishes what a kill may have
 * left: a link to a node without a parent, and a rollback's entry in the log. */
static int cut_to(amsrecord *rec, uint64_t rows, uint64_t entries) {
    const Array *log = rollbacks_of(rec);
    uint64_t limit, uneven = steps_of(rec)->length != entries;
    want_no_change(rec);
    for (size_t i = 0; i < rec->columns; i++)
        uneven += rec->arrays[i].length != rows, rec->arrays[i].wanted = rows;
    steps_of(rec)->wanted = entries;
    TRY(amsrecord_io_check_size(&rec->file, rec->eof, &limit));
    if (uneven) TRY(amsrecord_commit_shrink(rec));
    TRY(amsrecord_commit_link(rec));
    if (rec->last_rollback < 0) {
        uint64_t last = log->length - 1,
                 address = chunk_at(log, last / log->shape[0]) + last % log->shape[0] * 8;
        TRY(amsrecord_io_barrier(&rec->file));
        TRY(amsrecord_io_number(&rec->file, address,
                                (uint64_t)(rec->last_rollback = ~rec->last_rollback), 8));
    }
    return amsrecord_io_barrier(&rec->file);
}

/* Reads the file anew, after a change that memory did not follow. A commit whose last write failed
 * does not count, even if its bytes have landed. */
static int reload(amsrecord *rec) {
    History history;
    TRY(amsrecord_parse(rec, rec->stored, 0, &history));
    if (history.rows != rec->stored)
        return amsrecord_fail(AMSRECORD_ERROR_SYSTEM,
                              "%s has %" PRIu64 " rows, and not the %" PRIu64 " that were written: "
                              "the file system lost a write. Abandon this recorder, and restart",
                              rec->path, history.rows, rec->stored);
    TRY(cut_to(rec, history.rows, history.entries));
    rec->committed = rec->stored, rec->state = READY;
    return 0;
}

/* The log tells readers that their rows are gone. Its entry comes first, so that no kill can lose
 * it. But a reader that opens the file just then would take that entry for history, and go on to
 * read the next run's rows. So the entry is negative until the rows are gone. */
static int roll_back(amsrecord *rec, const History *history) {
    Array *log = rollbacks_of(rec);
    rec->last_rollback = ~(int64_t)history->rows_before;
    want_no_change(rec);
    log->wanted++, log->buffer = (uint8_t *)&rec->last_rollback;
    TRY(amsrecord_commit_append(rec, NULL));
    TRY(amsrecord_io_barrier(&rec->file));
    TRY(cut_to(rec, rec->stored = history->rows_before, history->entries_before));
    return reload(rec);
}

/* Those that a restart would drop, or 0 if it would refuse. None may be in the buffers. */
int amsrecord_store_rows_from(amsrecord *rec, int64_t step, uint64_t *rows) {
    History history;
    TRY(amsrecord_store_recover(rec));
    rec->state = FAILED;
    TRY(amsrecord_parse(rec, rec->stored, step, &history));
    *rows = history.rows_before < history.stepped_from ? 0 : history.rows - history.rows_before;
    return reload(rec);
}

int amsrecord_store_open(amsrecord *rec, int64_t restart_step) {
    History history;
    struct stat status;
    TRY(claim(rec));
    if (rec->file.fd >= 0 && fstat(rec->file.fd, &status))
        return amsrecord_fail_system("examine the file", rec->path);
    if (rec->file.fd < 0 || !status.st_size) return amsrecord_options_describe(rec);
    TRY(amsrecord_parse(rec, UINT64_MAX, restart_step < 0 ? INT64_MAX : restart_step, &history));
    int drops = restart_step >= 0 && history.rows_before < history.rows;
    if (restart_step >= 0 &&
        (rec->stepped ? drops && history.rows_before < history.stepped_from : history.rows > 0))
        return amsrecord_fail(AMSRECORD_ERROR_MISMATCH,
                              "%s cannot be rolled back to step %" PRId64 ", since it has rows "
                              "without a step: record the restarted run under another prefix",
                              rec->path, restart_step);
    rec->file.durable = rec->durable, rec->state = FAILED;
    TRY(cut_to(rec, rec->stored = history.rows, history.entries));
    if (drops) TRY(roll_back(rec, &history));
    rec->rows = rec->committed = rec->stored, rec->state = READY;
    return 0;
}

int amsrecord_store_recover(amsrecord *rec) {
    if (rec->state != FAILED && rec->state != UNSYNCED) return 0;
    rec->frugal = 1; /* in case it was the slack that failed */
    TRY(amsrecord_io_redo(&rec->file));
    if (rec->durable) TRY(amsrecord_io_sync_folder(rec->folder)); /* the creation may have failed */
    return reload(rec);
}

/* Writes all metadata anew past `after`, and then switches to it by one write of the superblock.
 * Until then, no byte that a reader looks at has changed. The trees stay where they are. */
static int write_metadata(amsrecord *rec, File *file, uint64_t after) {
    Bytes image = {0}, superblock = {0};
    int is_new = file != &rec->file;
    uint64_t limit, start = amsrecord_build_place(rec, after), skipped = is_new ? 0 : EOF_AT;
    amsrecord_build_attributes(rec, is_new);
    int code = amsrecord_bytes_check(&rec->attributes);
    uint64_t root = code ? 0 : amsrecord_build_metadata(rec, &image, start);
    amsrecord_build_superblock(&superblock, start + image.size, root);
    if (!code) code = amsrecord_bytes_check(&image);
    if (!code) code = amsrecord_bytes_check(&superblock);
    if (!code) code = amsrecord_io_check_size(file, start + image.size, &limit);
    if (!code) code = amsrecord_io_write(file, start, image.data, image.size);
    if (!code) code = amsrecord_io_barrier(file);
    if (!code)
        code = amsrecord_io_write(file, skipped, superblock.data + skipped,
                                  SUPERBLOCK_BYTES - skipped);
    free(image.data), free(superblock.data);
    return code ? code : amsrecord_io_barrier(file);
}

/* Unlike a rename, a link never overwrites. An empty file of ours is the one thing to replace. */
static int publish(const amsrecord *rec, const char *draft) {
    struct stat status;
    if (rec->file.fd < 0) {
        if (!link(draft, rec->path)) return 0;
        int no_links = errno == EPERM || errno == EOPNOTSUPP || errno == ENOSYS || errno == EMLINK;
        if (no_links && !lstat(rec->path, &status)) errno = EEXIST, no_links = 0;
        if (!no_links) return amsrecord_fail_system("create the file", rec->path);
    }
    return rename(draft, rec->path) ? amsrecord_fail_system("create the file", rec->path) : 0;
}

/* The file appears whole or not at all. */
static int create(amsrecord *rec) {
    char name[LONGEST_PATH], suffix[16] = "tmp"; /* one fixed name clears what a killed run left */
    File draft = {.fd = -1, .lock_fd = -1, .path = rec->path};
    struct stat status;
    if (!rec->file.locked && !rec->lock_file.locked)
        snprintf(suffix, sizeof suffix, "%08x.tmp", (unsigned)rec->pid);
    hidden(rec, suffix, name, sizeof name);
    unlink(name);
    int code = amsrecord_io_lock(&draft, name, O_CREAT | O_EXCL, hold_of(rec));
    draft.durable = rec->durable;
    if (!code) code = write_metadata(rec, &draft, SUPERBLOCK_BYTES);
    if (!code) code = publish(rec, name);
    unlink(name);
    rec->created = !code && rec->file.fd < 0;
    rec->inode = !code && !stat(rec->path, &status) ? status.st_ino : 0;
    amsrecord_io_close(code ? &draft : &rec->file, 0); /* neither holds a row */
    if (!code) rec->file = draft;
    return code;
}

/* Makes the file, or adds what it lacks: a step index, names or units. */
int amsrecord_store_prepare(amsrecord *rec, int stepped) {
    TRY(amsrecord_store_recover(rec));
    int lacking = stepped > rec->stepped;
    for (int kind = 0; kind < LABELS; kind++)
        lacking |= rec->labels[kind].count && !rec->labels[kind].stored;
    if (rec->state == ABSENT) {
        rec->stepped = stepped;
        TRY(create(rec));
        rec->state = FAILED;
        if (rec->durable) TRY(amsrecord_io_sync_folder(rec->folder));
    } else if (lacking) {
        rec->state = FAILED, rec->stepped |= stepped;
        TRY(write_metadata(rec, &rec->file, rec->eof));
    }
    return rec->state == READY ? 0 : reload(rec);
}

/* Commits the buffers and `entries`, or the batch in the place of the buffers, up to this row. */
int amsrecord_store_commit(amsrecord *rec, uint64_t rows, const Batch *batch) {
    TRY(amsrecord_store_recover(rec));
    want_no_change(rec);
    for (size_t i = 0; i < rec->columns; i++)
        rec->arrays[i].wanted = rows;
    steps_of(rec)->wanted += rec->entries.size / 24, steps_of(rec)->buffer = rec->entries.data;
    rec->state = FAILED;
    TRY(amsrecord_commit_append(rec, batch));
    rec->stored = rows, rec->entries.size = 0, rec->state = UNSYNCED;
    TRY(amsrecord_io_barrier(&rec->file));
    rec->committed = rows, rec->state = READY;
    return 0;
}

/* Leaves the file as a closed one should be, and unlocks it. */
int amsrecord_store_finish(amsrecord *rec) {
    TRY(amsrecord_store_recover(rec));
    if (rec->state == READY && (rec->stored || !rec->created)) {
        rec->state = FAILED;
        TRY(amsrecord_commit_finish(rec));
        rec->state = CLOSED;
        return amsrecord_io_close(&rec->file, 0);
    }
    return 0;
}

/* Writes nothing. But a file that it made and left empty is removed: one crashes AMS's staging. */
void amsrecord_store_release(amsrecord *rec) {
    struct stat there;
    int inherited = rec->pid != getpid();
    if (!inherited && rec->created && !rec->stored && rec->file.fd >= 0 &&
        !stat(rec->path, &there) && rec->inode == there.st_ino)
        unlink(rec->path);
    amsrecord_io_close(&rec->file, inherited);
    drop_lock_file(rec);
}
