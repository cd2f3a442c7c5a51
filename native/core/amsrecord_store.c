/* One rank's file: locking, creating, resuming, rolling back and recovering it.
 *
 *     ABSENT, READY --a change begins--> FAILED --its writes succeed--> UNSYNCED --sync--> READY
 *
 * S1. The state is FAILED before the first write of a change.
 * S2. The metadata in memory is trusted only in READY. To leave FAILED, the file is parsed again.
 * S3. `synced_rows` advances only after a sync that followed every write made since the last
 *     successful sync. In a durable store, so does `committed_rows`.
 * S4. No error from a write, a sync or a close is ignored.
 * S5. Without a lock, each change starts by checking that no other writer has made one.
 * S6. The start is logged after a restart has dropped the old rows, and before any new one. */
#include "amsrecord_store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static LockMode lock_mode(const Store *store) {
    return store->lock_file.fd < 0 ? LOCK_MODE_EXCLUSIVE : LOCK_MODE_SHARED;
}

/* Takes the lock file, and opens and locks the data file if there is one. */
static int lock(Store *store) {
    File *file = &store->h5.file;
    int code = amsrecord_lock_file_acquire(&store->lock_file);
    /* A full quota must not prevent a restart. If the lock file cannot be created, an existing data
     * file is locked exclusively instead. */
    if (!code || (code != AMSRECORD_ERROR_LOCKED && !access(store->path, F_OK)))
        code = amsrecord_lock_open(file, store->path, 0, lock_mode(store));
    if (code == AMSRECORD_ERROR_LOCKED) return amsrecord_lock_explain_refusal(&store->lock_file);
    if (code) return code;
    amsrecord_lock_file_sign(&store->lock_file);
    if (file->fd >= 0) amsrecord_lock_catch_up(file);
    if (file->fd >= 0 && !(store->target = realpath(store->path, NULL)))
        return amsrecord_fail_system("find the file", store->path);
    if (file->fd < 0 && !(store->target = amsrecord_format_string("%s", store->path)))
        return amsrecord_fail_memory();
    return 0;
}

/* Returns 1 if the path names the open file, 0 if not, and -1 with errno if it cannot tell. */
static int is_at_path(const Store *store) {
    struct stat opened, named;
    if (fstat(store->h5.file.fd, &opened) || stat(store->path, &named))
        return errno == ENOENT || errno == ENOTDIR || errno == ESTALE ? 0 : -1;
    return opened.st_nlink && opened.st_dev == named.st_dev &&
           (opened.st_ino == named.st_ino || store->linked_inode == named.st_ino);
}

/* Fails if the file was deleted, moved or replaced. The link count alone would not tell, since NFS
 * only renames an open file that is deleted. */
int amsrecord_store_check_path(Store *store) {
    int found = store->h5.file.fd < 0 ? 1 : is_at_path(store);
    if (found < 0) return amsrecord_fail_system("examine the file", store->path);
    store->left_path = !found;
    if (found) return 0;
    return amsrecord_fail(AMSRECORD_ERROR_SYSTEM,
                          "%s was deleted, moved or replaced while it is recorded, as AMS's "
                          "staging does, so none of its rows are at that path: abandon this "
                          "recorder and open a new one",
                          store->path);
}

/* Fails if the file has no lock and is not as this store left it (S5). After a failure, the last
 * change may or may not have reached the file, so the version before it is accepted too. */
static int check_sole_writer(const Store *store) {
    const Hdf5File *h5 = &store->h5;
    if (h5->file.locked || store->state == ABSENT) return 0;
    const Version *versions[2] = {&h5->version, &h5->earlier_version};
    const int ready = store->state == READY;
    uint8_t superblock[SUPERBLOCK_BYTES];
    uint64_t length;
    int same = 0;
    TRY(amsrecord_io_read(&h5->file, 0, superblock, sizeof superblock));
    for (int i = 0; !same && i < (ready ? 1 : 2); i++) {
        if (get_le(superblock + ROOT_GROUP_AT, 8) != versions[i]->root_group) continue;
        TRY(amsrecord_io_read(&h5->file, versions[i]->length_at, &length, 8));
        same = length == versions[i]->length;
    }
    /* Another writer may also have trimmed the file, or rolled it back and added as many rows. */
    if (same && ready) same = get_le(superblock + EOF_AT, 8) == h5->eof;
    if (same && ready && h5->has_steps) {
        TRY(amsrecord_io_read(&h5->file, rollback_log(h5)->header + LENGTH_AT, &length, 8));
        same = length == rollback_log(h5)->length;
    }
    if (same) return 0;
    return amsrecord_fail(AMSRECORD_ERROR_LOCKED,
                          "%s was changed by another writer, on a file system without locks, so "
                          "nothing is written: abandon this recorder, and give each job its own "
                          "run and each process its own rank or prefix",
                          store->path);
}

/* Sets each dataset to the length that counts, and repairs what a crash may have left: half written
 * B-trees, a sibling link to a node without a parent, or a negative last rollback entry. A file is
 * `trusted` if this store has just made a whole change to it. */
static int tidy(Hdf5File *h5, const History *history, int trusted) {
    uint64_t limit;
    int shrinks = 0;
    set_new_lengths(h5, (Mark){history->rows, history->entries, h5->tip.mark.entries});
    for (const Dataset *dataset = h5->datasets; dataset < datasets_end(h5); dataset++)
        shrinks |= dataset->new_length != dataset->length;
    TRY(amsrecord_io_check_size(&h5->file, h5->eof, &limit));
    if (shrinks && !h5->has_mark) TRY(amsrecord_commit_shrink(h5));
    /* Leftovers can hold the checksums of lost commits, which must not lie in new space. */
    if (h5->has_log && (h5->has_mark || h5->has_leftovers) && (shrinks || !trusted))
        TRY(amsrecord_commit_recover(h5));
    TRY(amsrecord_commit_link(h5));
    if (h5->last_rollback < 0) {
        uint64_t address = row_address(rollback_log(h5), rollback_log(h5)->length - 1);
        TRY(amsrecord_io_barrier(&h5->file));
        h5->last_rollback = ~h5->last_rollback;
        TRY(amsrecord_io_write_le(&h5->file, address, (uint64_t)h5->last_rollback, 8));
    }
    return amsrecord_io_barrier(&h5->file);
}

/* Ends a change whose writes are all synced, unless the store never syncs. */
static void end_synced(Store *store, uint64_t rows) {
    store->written_rows = store->committed_rows = rows;
    store->synced_rows = store_syncs(store) ? rows : 0;
    store->state = READY;
}

/* Fails unless the file still has the datasets that the buffered rows are laid out for. Without
 * locks, another program may have changed them. */
static int parse_again(Store *store, int64_t step, History *history) {
    Hdf5File found = {.file = store->h5.file, .minimal_growth = store->h5.minimal_growth};
    const Hdf5File *known = &store->h5;
    TRY(amsrecord_parse(&found, store->written_rows, step, history));
    int same = found.row_datasets == known->row_datasets && found.companions == known->companions;
    for (size_t i = 0; same && i < found.row_datasets + found.companions; i++) {
        const Dataset *now = found.datasets + i, *before = known->datasets + i;
        same = now->role == before->role && now->type == before->type &&
               now->row_bytes == before->row_bytes && now->column_count == before->column_count;
    }
    same |= !store->is_prepared;
    amsrecord_schema_free_metadata(same ? &store->h5 : &found);
    if (!same) return amsrecord_fail_foreign(store->path, "another program changed its arrays");
    store->h5 = found;
    return 0;
}

/* Parses the file again, and so returns to READY (S2). A commit whose last write reported a failure
 * is undone, even if its bytes reached the file. If rows are lost, this fails once. */
static int reload(Store *store, int trusted) {
    History history;
    const uint64_t expected = store_rows(store);
    TRY(parse_again(store, 0, &history));
    store->committed_rows = min_u64(store->committed_rows, history.rows);
    TRY(tidy(&store->h5, &history, trusted));
    end_synced(store, history.rows);
    if (history.rows >= expected) return 0;
    store->restart_pending = 0, store->has_lost = 1;
    return amsrecord_fail(AMSRECORD_ERROR_SYSTEM,
                          "%s: the file system failed, and has lost the last %" PRIu64
                          " committed rows. The %" PRIu64 " before them are intact, and later "
                          "appends will follow those. To record the lost steps again, restart from "
                          "a checkpoint with restart_step",
                          store->path, expected - history.rows, history.rows);
}

static void sync_each_step(Store *store) {
    store->h5.file.durable = store_syncs(store);
    store->h5.file.always_durable = store_is_durable(store);
}

/* Returns to READY after a failed change. In any other state it does nothing. */
int amsrecord_store_recover(Store *store) {
    if (store->state != FAILED && store->state != UNSYNCED) return 0;
    if (is_at_path(store) > 0) TRY(amsrecord_lock_reopen(&store->h5.file));
    TRY(check_sole_writer(store));
    store->h5.minimal_growth = 1; /* The slack may be what did not fit. */
    sync_each_step(store);
    TRY(amsrecord_io_redo(&store->h5.file));
    /* The failure may have been the sync of a new file's directory entry. */
    if (store_syncs(store)) TRY(amsrecord_io_sync_parent(store->target));
    return reload(store, 0);
}

/* Every change of an existing file starts here (S1, S5). Unless the store never syncs, the change
 * is durable. Only a commit can do without that. */
static int begin_change(Store *store) {
    TRY(amsrecord_store_recover(store));
    TRY(check_sole_writer(store));
    store->h5.earlier_version = store->h5.version;
    sync_each_step(store);
    store->state = FAILED;
    return 0;
}

/* Makes a store that amsrecord_store_free accepts. It borrows the schema. */
void amsrecord_store_init(Store *store, const Schema *schema) {
    *store = (Store){.schema = schema, .pid = getpid(), .lock_file = closed_file(NULL)};
    store->h5 = (Hdf5File){.file = closed_file(NULL), .last_step = AMSRECORD_NO_STEP};
}

/* Locks and parses the file, and borrows `path`. It writes nothing, so that the caller can still
 * refuse the file. Otherwise amsrecord_store_tidy comes next. */
int amsrecord_store_open(Store *store, const char *path, int policy, Start start) {
    Hdf5File *h5 = &store->h5;
    struct stat status;
    store->path = store->lock_file.path = h5->file.path = path;
    store->fsync = policy, store->start = start;
    TRY(lock(store));
    if (h5->file.fd >= 0 && fstat(h5->file.fd, &status))
        return amsrecord_fail_system("examine the file", path);
    if (h5->file.fd < 0 || !status.st_size) return 0;
    TRY(amsrecord_parse(h5, UINT64_MAX, start.restart_step < 0 ? INT64_MAX : start.restart_step,
                        &store->restart));
    store->state = FAILED;
    return 0;
}

/* Repairs what a crash may have left in a file that was just opened. */
int amsrecord_store_tidy(Store *store) {
    if (store->state == ABSENT) return 0;
    store->h5.file.syncs = store_syncs(store);
    sync_each_step(store);
    TRY(tidy(&store->h5, &store->restart, 0));
    end_synced(store, store->restart.rows);
    return 0;
}

static int is_log_behind(const Hdf5File *h5) {
    const Mark stored = current_mark(h5), covered = h5->tip.mark;
    return h5->has_log && (covered.rows < stored.rows || covered.steps < stored.steps);
}

/* Makes the checksum log reach the end of the rows and steps, in a commit of its own. */
static int catch_up_log(Hdf5File *h5, int flags) {
    Commit commit;
    set_new_lengths(h5, current_mark(h5));
    TRY(amsrecord_log_begin(h5, flags));
    if (!(flags & LOG_UNCHECKED)) TRY(amsrecord_verify_cover_stored(h5, flags));
    TRY(amsrecord_commit_begin(h5, &commit));
    TRY(amsrecord_commit_end(h5, &commit));
    return amsrecord_io_barrier(&h5->file);
}

/* Returns whether the file lacks this start. If so, it makes the start follow the file's last. */
static int lacks_start(Store *store) {
    const Start *last = last_start(&store->h5);
    if (store->is_logging && last && last->time == store->start.time) return 0;
    if (last && last->time >= store->start.time) store->start.time = last->time + 1;
    store->start.first_step = (int64_t)((uint64_t)store->h5.last_step + 1);
    return store->is_logging = 1;
}

/* Logs the start, unless that is done or there is no file yet. It can be called again. */
int amsrecord_store_log_start(Store *store) {
    Hdf5File *h5 = &store->h5;
    if (store->is_started || store->state == ABSENT) return 0;
    TRY(amsrecord_store_recover(store));
    /* An older file keeps its format, unless the start says something about other files. */
    if (h5->has_log || store->start.size > 1 || store->start.restart_step >= 0) {
        if (!h5->has_starts) {
            TRY(begin_change(store));
            h5->has_starts = 1;
            TRY(amsrecord_commit_metadata(h5));
            TRY(reload(store, 1));
        }
        if (lacks_start(store)) {
            TRY(begin_change(store));
            TRY(amsrecord_starts_append(h5, store->start));
            end_synced(store, store->written_rows);
        }
    }
    store->is_started = 1;
    return 0;
}

/* Returns whether the size of the job is known for all of a file's rows. */
static int has_known_sizes(const Store *store) {
    const Start *first = ITEMS(Start, store->h5.starts);
    EACH(Start, start, store->h5.starts) {
        if (!start->size) return 0;
    }
    return store->h5.starts.size && !first->first_step;
}

/* Logs this store's start in another file, if that exists and is not being recorded. Another rank's
 * rows are replaced only if the size of their job is known. */
int amsrecord_store_log_start_in(const Store *store, const char *path, int is_own_rank) {
    Store other;
    struct stat status;
    if (stat(path, &status) ? errno == ENOENT : !status.st_size) return 0;
    amsrecord_store_init(&other, NULL);
    int code = amsrecord_store_open(&other, path, store->fsync, store->start);
    if (!code && (is_own_rank || has_known_sizes(&other))) {
        code = amsrecord_store_tidy(&other); /* Readers leave the replaced rows out. */
        if (!code) code = amsrecord_store_log_start(&other);
        if (!code) code = amsrecord_store_close(&other, AMSRECORD_NO_STEP, 1);
    }
    amsrecord_store_free(&other);
    return code == AMSRECORD_ERROR_LOCKED ? 0 : code;
}

/* Writes this store's entry of the start log again, if `start` has changed. To say how far the
 * recording has come, its rows must be on the disk. */
static int amend_start(Store *store) {
    const Start *last = last_start(&store->h5);
    if (!store->is_logging || !store->is_started || !last) return 0;
    if (!memcmp(last, &store->start, offsetof(Start, crc))) return 0;
    return amsrecord_starts_amend(&store->h5, store->start);
}

/* Does that without a sync. A lost note of an idle step only makes readers wait for more rows. */
static int note_start(Store *store) {
    TRY(begin_change(store));
    store->h5.file.durable = 0;
    TRY(amend_start(store));
    store->state = READY;
    return 0;
}

/* Notes that no row is missing up to a step that had none, once a crash could lose none. */
int amsrecord_store_note_idle(Store *store, int64_t step) {
    if (store->state != READY || (store_syncs(store) && store->synced_rows < store->written_rows))
        return 0;
    store->start.idle_step = step, store->start.finished = 0;
    return note_start(store);
}

/* Notes that steps take several appends, so that the last one may be only partly in the file. */
int amsrecord_store_note_repeated_step(Store *store) {
    if (store->start.repeats_steps) return 0;
    store->start.repeats_steps = 1, store->start.finished = 0;
    const int code = note_start(store);
    store->start.repeats_steps = !code;
    return code;
}

/* Drops the rows of a pending restart. After a failure it can be called again.
 *
 * The rollback log tells readers that rows they know of are gone. Its entry is written first, so
 * that no kill can drop the rows without it. A reader that opens the file just then must not think
 * that the rollback is over, so the entry is negative until the rows are gone. */
int amsrecord_store_restart(Store *store) {
    Hdf5File *h5 = &store->h5;
    const History *kept = &store->restart;
    if (!store->restart_pending) return 0;
    TRY(amsrecord_store_check_path(store)); /* A file that was moved away keeps its rows. */
    TRY(amsrecord_store_recover(store));
    if (store->written_rows > kept->rows_before) {
        TRY(begin_change(store));
        h5->last_rollback = ~(int64_t)kept->rows_before;
        TRY(amsrecord_commit_event(h5, rollback_log(h5), &h5->last_rollback));
        h5->tip = kept->tip_before;
        set_new_lengths(h5, (Mark){kept->rows_before, kept->entries_before, h5->tip.mark.entries});
        TRY(amsrecord_commit_shrink(h5));
        if (is_log_behind(h5)) TRY(catch_up_log(h5, kept->rest_flags));
        TRY(reload(store, 1));
    }
    TRY(amsrecord_store_log_start(store));
    store->restart_pending = 0;
    return 0;
}

/* Counts the rows that a restart at this step would drop, or gives 0 if it would be refused. */
int amsrecord_store_rows_from(Store *store, int64_t step, uint64_t *rows) {
    History history;
    TRY(begin_change(store)); /* Only a reload may follow a parse. */
    TRY(parse_again(store, step, &history));
    *rows = history.rows_before < history.stepped_from ? 0 : history.rows - history.rows_before;
    return reload(store, 1);
}

/* Moves these attributes into the copy of the metadata. */
static int add_attributes(Hdf5File *h5, Bytes *additions) {
    EACH(Attribute, new, *additions) {
        const Attribute moved = *new;
        new->values = (Bytes){0};
        TRY(amsrecord_attribute_put(&h5->attributes, moved.key, moved));
    }
    return 0;
}

/* Creates a file without rows at `path`, with the old file's starts and this one. Nobody reads it
 * before it has its name, so one sync is enough. */
static int write_draft(Store *store, Hdf5File *draft, const char *path) {
    const Hdf5File *old = &store->h5;
    History history;
    const Schema *schema = store->schema;
    Bytes additions = {0};
    TRY(amsrecord_schema_describe(draft, schema, schema->layout));
    if (!(draft->domain = amsrecord_format_string("%s", schema->domain)))
        return amsrecord_fail_memory();
    TRY(amsrecord_build_identity(draft, schema->rank));
    int code = amsrecord_match_additions(draft, schema, &additions);
    if (!code) code = add_attributes(draft, &additions);
    amsrecord_attribute_free_all(&additions);
    TRY(code);
    TRY(amsrecord_lock_open(&draft->file, path, O_CREAT | O_EXCL, lock_mode(store)));
    if (old->file.fd >= 0) TRY(amsrecord_io_copy_permissions(&old->file, &draft->file));
    TRY(amsrecord_commit_metadata(draft));
    TRY(amsrecord_parse(draft, 0, 0, &history));
    for (const Start *start = (void *)old->starts.data;
         old->starts.size && start <= last_start(old); start++)
        TRY(amsrecord_starts_append(draft, *start));
    if (lacks_start(store)) TRY(amsrecord_starts_append(draft, store->start));
    draft->file.syncs = draft->file.durable = store_syncs(store);
    return amsrecord_io_barrier(&draft->file);
}

/* Writes a new file under a hidden name and then publishes it, so that it appears whole or not at
 * all. If a file is open already, it has no rows, and the new one replaces it. */
static int create(Store *store, int with_steps) {
    Hdf5File *h5 = &store->h5, draft = {.file = closed_file(store->path),
                                        .has_steps = with_steps,
                                        .has_log = 1,
                                        .has_starts = 1,
                                        .last_step = AMSRECORD_NO_STEP,
                                        .minimal_growth = h5->minimal_growth};
    const int replace = h5->file.fd >= 0;
    char path[MAX_PATH_BYTES], suffix[16] = "tmp";
    struct stat status;
    /* Under a lock, a fixed name is safe, and clears away the draft of a killed run. */
    if (!h5->file.locked && !store->lock_file.locked)
        snprintf(suffix, sizeof suffix, "%08x.tmp", (unsigned)store->pid);
    amsrecord_io_hidden_path(store->target, suffix, path);
    unlink(path);
    int code = write_draft(store, &draft, path);
    if (!code) code = amsrecord_io_publish(&draft.file, path, store->target, replace);
    unlink(path);
    Hdf5File *discarded = code ? &draft : h5;
    amsrecord_io_close(&discarded->file, 0); /* It holds no row, so an error does not matter. */
    amsrecord_schema_free_metadata(discarded);
    if (code) return code;
    *h5 = draft;
    h5->earlier_version = h5->version;
    store->created = !replace, store->is_fresh = 0;
    store->linked_inode = stat(store->path, &status) ? 0 : status.st_ino;
    store->state = FAILED;
    return store_syncs(store) ? amsrecord_io_sync_parent(store->target) : 0;
}

/* Rebuilds the metadata if the file lacks a step index, companions or these attributes. */
static int extend(Store *store, int with_steps, Bytes *additions) {
    Hdf5File *h5 = &store->h5;
    const Schema *schema = store->schema;
    TRY(amsrecord_match_additions(h5, schema, additions));
    if (!additions->size && with_steps <= h5->has_steps && (weights(h5) || !schema->weighted) &&
        (h5->extras || !schema->extras.size))
        return 0;
    TRY(begin_change(store));
    h5->has_steps |= with_steps, h5->has_starts = 1;
    TRY(amsrecord_schema_add_companions(h5, schema));
    TRY(add_attributes(h5, additions));
    return amsrecord_commit_metadata(h5);
}

/* Returns the bits of the value that stands in where a row has no weight or extra. */
static uint64_t filler(const Dataset *companion) {
    if (companion->role == WEIGHT) return bits_of(1);
    if (companion->type == AMSRECORD_FLOAT32) return 0x7FC00000;
    if (companion->type == AMSRECORD_FLOAT64) return NAN_BITS;
    return companion->type == AMSRECORD_BOOL ? 0 : UINT64_MAX;
}

/* Gets a file that matches the schema ready for rows. It creates or replaces the file, or adds what
 * that lacks. Then it logs the start, and fills in the companions of rows that have none. */
int amsrecord_store_prepare(Store *store, int with_steps) {
    Hdf5File *h5 = &store->h5;
    TRY(amsrecord_store_recover(store));
    if (store_resumed(store)) {
        Bytes additions = {0};
        TRY(amsrecord_match(store)); /* Recovering may have shown another file. */
        const int code = extend(store, with_steps, &additions);
        amsrecord_attribute_free_all(&additions);
        TRY(code);
    } else {
        TRY(amsrecord_store_check_path(store));
        if (store->is_fresh) TRY(begin_change(store));
        TRY(create(store, with_steps));
    }
    if (store->state != READY) TRY(reload(store, 1));
    store->is_prepared = 1;
    TRY(amsrecord_store_log_start(store));
    for (size_t i = 0; i < h5->companions; i++) {
        if (first_companion(h5)[i].length >= store->written_rows) continue;
        TRY(begin_change(store));
        TRY(amsrecord_commit_fill(h5, first_companion(h5) + i, filler(first_companion(h5) + i)));
        end_synced(store, store->written_rows);
    }
    return 0;
}

/* Makes space for this many more rows and entries of the step index. The caller then writes the
 * rows with amsrecord_commit_write, and calls amsrecord_store_end_commit. If anything fails on the
 * way, the next change recovers. */
int amsrecord_store_begin_commit(Store *store, uint64_t rows, size_t entries) {
    Hdf5File *h5 = &store->h5;
    TRY(begin_change(store));
    if (is_log_behind(h5)) TRY(catch_up_log(h5, LOG_UNCHECKED));
    h5->file.durable = h5->file.always_durable = store_is_durable(store);
    Mark end = current_mark(h5);
    end.rows += rows, end.steps += entries;
    set_new_lengths(h5, end);
    for (Dataset *companion = first_companion(h5); companion < step_index(h5); companion++) {
        if (companion->length != store->written_rows)
            return amsrecord_fail_foreign(store->path, "it has lost some weights or extras");
        companion->new_length = end.rows;
    }
    if (h5->has_log) TRY(amsrecord_log_begin(h5, 0));
    return amsrecord_commit_begin(h5, &store->commit);
}

/* Writes the entries of the step index, whose rows count from the commit's first, and commits. If
 * only the last sync fails, `written_rows` has advanced all the same. */
int amsrecord_store_end_commit(Store *store, const Bytes *entries) {
    Hdf5File *h5 = &store->h5;
    Bytes *stored = &store->step_entries;
    stored->size = 0;
    for (size_t at = 0; at < entries->size; at += 8) {
        const uint64_t offset = at % STEP_ENTRY_BYTES ? store->written_rows : 0;
        amsrecord_bytes_add_le(stored, get_le(entries->data + at, 8) + offset, 8);
    }
    TRY(amsrecord_bytes_check(stored));
    if (stored->size)
        TRY(amsrecord_commit_write(h5, step_index(h5), 0, stored->data, stored->size));
    TRY(amsrecord_commit_end(h5, &store->commit));
    store->written_rows = h5->datasets->length;
    store->state = UNSYNCED;
    TRY(amsrecord_io_barrier_if_durable(&h5->file));
    store->committed_rows = store->written_rows;
    if (h5->file.durable) store->synced_rows = store->written_rows;
    store->state = READY;
    return 0;
}

/* Puts the committed rows on the disk, unless the store never syncs, and notes that in the file. */
int amsrecord_store_sync(Store *store) {
    if (!store_syncs(store) || store->state == ABSENT || store->restart_pending) return 0;
    /* Where each commit is synced, only the note is behind. */
    if (store->synced_rows >= store->written_rows && !store_is_durable(store)) return 0;
    TRY(begin_change(store));
    TRY(amsrecord_io_barrier(&store->h5.file));
    store->h5.file.durable = 0; /* The note needs no sync: a reader can verify the rows instead. */
    TRY(amsrecord_commit_mark_synced(&store->h5));
    end_synced(store, store->written_rows);
    return 0;
}

static int created_and_empty(const Store *store) { return store->created && !store->written_rows; }

/* Trims the file and closes it, unless amsrecord_store_free is going to remove it. */
int amsrecord_store_close(Store *store, int64_t idle_step, int finished) {
    TRY(amsrecord_store_recover(store));
    if (store->state != READY || created_and_empty(store)) return 0;
    TRY(begin_change(store));
    TRY(amsrecord_commit_trim(&store->h5));
    store->start.idle_step = idle_step, store->start.finished = finished && !store->has_lost;
    TRY(amend_start(store));
    TRY(amsrecord_io_barrier(&store->h5.file));
    store->state = CLOSED;
    return amsrecord_io_close(&store->h5.file, 0);
}

/* Releases the locks and the memory, and writes nothing. It removes a file that this store created
 * and left empty, because one empty file crashes AMS's staging. It can be called again. */
void amsrecord_store_free(Store *store) {
    const int in_child = store->pid != getpid();
    if (!in_child && created_and_empty(store) && store->h5.file.fd >= 0 && is_at_path(store) > 0 &&
        !check_sole_writer(store))
        unlink(store->path);
    amsrecord_io_close(&store->h5.file, in_child);
    amsrecord_lock_file_release(&store->lock_file, in_child);
    amsrecord_schema_free_metadata(&store->h5);
    free(store->step_entries.data);
    free(store->target);
    store->step_entries = (Bytes){0}, store->target = NULL;
    store->state = CLOSED;
}
