/* One rank's file, from opening to closing. This is the top of the core. Nothing here is public.
 *
 *   amsrecord_store.c    creates, resumes, commits to, rolls back and recovers the file
 *   amsrecord_match.c    compares the file with a schema, and finds what it lacks
 *   amsrecord_restart.c  decides what a restart will drop, and whether it may
 */
#ifndef AMSRECORD_STORE_H
#define AMSRECORD_STORE_H

#include "amsrecord_hdf5.h"

typedef enum {
    ABSENT,   /* there is no file yet, or one of 0 bytes */
    READY,    /* memory, the file and, if it is durable, the disk agree */
    UNSYNCED, /* the file holds the last change, but its sync has not succeeded */
    FAILED,   /* a change began and did not end, so memory may disagree with the file */
    CLOSED    /* the file is closed and unlocked */
} State;

typedef struct {
    const char *path;
    char *target; /* the path with symbolic links resolved */
    int fsync;    /* one of the AMSRECORD_FSYNC_ constants */
    pid_t pid;    /* the process that opened the store */

    const Schema *schema;
    State state;
    Hdf5File h5;
    File lock_file;
    uint64_t linked_inode; /* a new file's inode under its final name, which differs on sshfs */
    int created;           /* whether this store made the file where there was none */
    int left_path;         /* whether the path no longer named the file at the last check */

    uint64_t written_rows;   /* the rows that the file shows */
    uint64_t committed_rows; /* those that survive a kill or, in a durable store, a power loss */
    uint64_t synced_rows;    /* those that are known to be on the disk */
    Commit commit;           /* the one in progress */
    Bytes step_entries;      /* its entries of the step index */

    int restart_pending; /* whether a restart still has rows to drop */
    History restart;     /* what it will keep */
    int is_fresh;        /* whether the first rows are to replace the file, whatever it holds */
    int is_prepared;     /* whether the file has had the datasets of the schema */

    Start start;    /* this recorder's entry of the start log */
    int is_logging; /* whether the file may have that entry, even if `is_started` is not set yet */
    int is_started; /* whether it has it, or is to get none */
    int has_lost;   /* whether the file system has dropped committed rows */
} Store;

static inline int store_syncs(const Store *store) { return store->fsync != AMSRECORD_FSYNC_NEVER; }

/* Returns whether every commit is synced. Without checksums, only that keeps a commit whole. */
static inline int store_is_durable(const Store *store) {
    return store->fsync == AMSRECORD_FSYNC_AUTO ? !store->h5.has_log : store_syncs(store);
}

/* These four tell the state after any pending restart. */
static inline uint64_t store_rows(const Store *store) {
    return store->restart_pending ? store->restart.rows_before : store->written_rows;
}
static inline uint64_t store_committed_rows(const Store *store) {
    if (store->left_path) return 0;
    return store->restart_pending ? store->restart.rows_before : store->committed_rows;
}
static inline uint64_t store_synced_rows(const Store *store) {
    return min_u64(store->synced_rows, store_committed_rows(store));
}
static inline int64_t store_last_step_at_open(const Store *store) {
    return store->restart_pending ? store->restart.step_before : store->h5.last_step;
}

/* Returns the file that new rows must fit, or NULL if there is none. */
static inline const Hdf5File *store_resumed(const Store *store) {
    return store->state == ABSENT || store->is_fresh ? NULL : &store->h5;
}

/* Returns an attribute of that file, or NULL. */
static inline const Attribute *store_attribute(const Store *store, const char *key) {
    return store_resumed(store) ? amsrecord_attribute_find(&store->h5.attributes, key) : NULL;
}

/* amsrecord_store.c */
void amsrecord_store_init(Store *store, const Schema *schema);
int amsrecord_store_open(Store *store, const char *path, int policy, Start start);
int amsrecord_store_tidy(Store *store);
int amsrecord_store_log_start(Store *store);
int amsrecord_store_log_start_in(const Store *store, const char *path, int is_own_rank);
int amsrecord_store_note_idle(Store *store, int64_t step);
int amsrecord_store_note_repeated_step(Store *store);
int amsrecord_store_restart(Store *store);
int amsrecord_store_prepare(Store *store, int with_steps);
int amsrecord_store_begin_commit(Store *store, uint64_t rows, size_t entries);
int amsrecord_store_end_commit(Store *store, const Bytes *entries);
int amsrecord_store_sync(Store *store);
int amsrecord_store_recover(Store *store);
int amsrecord_store_check_path(Store *store);
int amsrecord_store_rows_from(Store *store, int64_t step, uint64_t *rows);
int amsrecord_store_close(Store *store, int64_t idle_step, int finished);
void amsrecord_store_free(Store *store);

/* amsrecord_restart.c */
int amsrecord_restart_plan(Store *store);

/* amsrecord_match.c */
int amsrecord_match(const Store *store);
int amsrecord_match_attribute(const char *path, const Attribute *stored, const Attribute *wanted);
int amsrecord_match_additions(const Hdf5File *h5, const Schema *schema, Bytes *additions);

#endif
