/* The one path of an append: it is checked, masked, sampled, and buffered or committed. The caller
 * has the handle's lock. */
#include "amsrecord_recorder.h"

#include <time.h>

#define STEP_LIMIT (INT64_C(1) << 62)
#define SYNC_INTERVAL (60 * INT64_C(1000000000))
#define ANOTHER_JOB "If this is another job, as of a sweep, give it a run of its own"

/* Returns the monotonic clock's time in nanoseconds. */
static int64_t now(void) {
    struct timespec time = {0, 0};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void reset_timer(amsrecord *rec) { rec->next_flush = now() + rec->flush_interval; }

static int is_flush_due(const amsrecord *rec) {
    return rec->flush_interval >= 0 && now() >= rec->next_flush;
}

void amsrecord_append_init(amsrecord *rec) {
    rec->has_steps = rec->prepared_steps = -1;
    rec->step = rec->idle_step = AMSRECORD_NO_STEP;
    reset_timer(rec);
    rec->next_sync = now() + SYNC_INTERVAL;
}

/* Fails if the step goes back. A handle may repeat its own last step, but its first step must
 * exceed the file's last. */
static int check_step(amsrecord *rec, int64_t step) {
    const int64_t last = last_step(rec);
    if (step < AMSRECORD_NO_STEP || step >= STEP_LIMIT)
        return BAD_ARGUMENT("the step must be from 0 to 2^62, or -1 for none, not %" PRId64, step);
    if (rec->has_steps == (step < 0))
        return BAD_ARGUMENT(
            "earlier appends had %s step: give one in every append of a run, or in none",
            rec->has_steps ? "a" : "no");
    if (step < 0 && rec->block.is_tile)
        return BAD_ARGUMENT("tiles are joined by their steps: give one in every append");
    if (rec->first_path && step <= rec->first_last_step)
        return BAD_ARGUMENT("step %" PRId64 " does not come after step %" PRId64
                            ", the last one in "
                            "%s, which has another tile. " ANOTHER_JOB ". Only to restart this run "
                            "from a checkpoint, open it with restart_step = %" PRId64,
                            step, rec->first_last_step, rec->first_path, step);
    if (step < 0 || step > last || (step == last && rec->step >= 0)) return 0;
    uint64_t dropped = 0;
    Phrase advice = "";
    if (rec->step < 0) TRY(amsrecord_store_rows_from(&rec->store, step, &dropped));
    if (dropped)
        snprintf(
            advice, sizeof advice,
            ". Only to restart this run from a checkpoint, open it with restart_step = %" PRId64
            ", which drops its %" PRIu64 " rows from that step on",
            step, dropped);
    return BAD_ARGUMENT(
        "step %" PRId64 " does not come after step %" PRId64 ", the last one given for %s. %s%s",
        step, last, rec->path, rec->step < 0 ? ANOTHER_JOB : "Steps must not decrease", advice);
}

static int sync_rows(amsrecord *rec) {
    TRY(amsrecord_store_sync(&rec->store));
    rec->next_sync = now() + SYNC_INTERVAL;
    return 0;
}

/* Syncs if that is due, and starts the wait for the next commit. */
static int after_commit(amsrecord *rec) {
    if (now() >= rec->next_sync) TRY(sync_rows(rec));
    reset_timer(rec);
    return 0;
}

static int commit(amsrecord *rec) {
    TRY(amsrecord_buffer_commit(&rec->buffer, &rec->store));
    return after_commit(rec);
}

/* Gives the file all that the schema has. Of a large attribute, the checksum is enough then. */
int amsrecord_append_prepare(amsrecord *rec, int with_steps) {
    rec->prepared_steps = -1;
    TRY(amsrecord_store_prepare(&rec->store, with_steps));
    rec->prepared_steps = with_steps;
    EACH(Attribute, attribute, rec->schema.attributes) {
        if (attribute->is_large) free(attribute->values.data), attribute->values = (Bytes){0};
    }
    return 0;
}

/* Returns the CRC of a mask, with a bit for each row and the first row's highest. */
static uint32_t mask_checksum(const Append *append) {
    uint8_t bits[512];
    uint32_t crc = 0;
    for (size_t done = 0, rows; done < append->rows; done += rows) {
        rows = min_u64(append->rows - done, 8 * sizeof bits);
        memset(bits, 0, divide_up(rows, 8));
        for (size_t i = 0; i < rows; i++)
            bits[i / 8] |= (uint8_t)((append->keep[done + i] != 0) << (7 - i % 8));
        crc = amsrecord_crc(crc, bits, divide_up(rows, 8));
    }
    return crc;
}

static int mark_file(amsrecord *rec, const char *key, int type, int64_t number) {
    rec->prepared_steps = -1;
    return amsrecord_attribute_set_number(&rec->schema.attributes, key, type, number);
}

/* Marks the file as thinned once a mask keeps other cells than those of the first step did, so that
 * no window pairs them up. The file keeps its first mask's checksum for the next recorder. */
static int note_mask(amsrecord *rec, int64_t step, const Append *append) {
    if (store_attribute(&rec->store, "amsrecord_thinned")) return 0;
    const uint32_t crc = mask_checksum(append);
    int is_known = 0;
    if (!rec->first_masks.size) {
        const Attribute *first = store_attribute(&rec->store, "amsrecord_first_mask");
        if (first && amsrecord_attribute_number(first, 0) != crc)
            return mark_file(rec, "amsrecord_thinned", AMSRECORD_INT32, 1);
        if (!first) TRY(mark_file(rec, "amsrecord_first_mask", AMSRECORD_INT64, crc));
        rec->first_mask_step = step;
    }
    if (step == rec->first_mask_step) {
        amsrecord_bytes_add(&rec->first_masks, &crc, sizeof crc);
        return amsrecord_bytes_check(&rec->first_masks);
    }
    EACH(uint32_t, earlier, rec->first_masks) is_known |= *earlier == crc;
    return is_known ? 0 : mark_file(rec, "amsrecord_thinned", AMSRECORD_INT32, 1);
}

/* Buffers or commits the rows of a checked append. The first rows also prepare the file. */
static int keep_rows(amsrecord *rec, int64_t step, const Append *append) {
    Buffer *buffer = &rec->buffer;
    const int with_steps = step >= 0;
    if (append->keep && with_steps && !rec->schema.weighted) TRY(note_mask(rec, step, append));
    /* A failed append without a step may have prepared the file, but without a step index. */
    if (rec->prepared_steps < with_steps) TRY(amsrecord_append_prepare(rec, with_steps));
    if (with_steps && step == rec->step) TRY(amsrecord_store_note_repeated_step(&rec->store));
    if (!buffer->memory) TRY(amsrecord_buffer_allocate(buffer, &rec->store));
    const int large = append->kept_rows > buffer->max_append_rows;
    if (large || buffer->rows + append->kept_rows > buffer->capacity) TRY(commit(rec));
    const int commit_now = large || is_flush_due(rec);
    TRY(amsrecord_buffer_append(buffer, &rec->store, step, append, commit_now));
    return commit_now ? after_commit(rec) : 0;
}

/* Logs the start although there are no rows. A restart that has no file yet goes into the rank's
 * other file, whose later steps it replaces. */
static int log_start(amsrecord *rec) {
    TRY(amsrecord_store_log_start(&rec->store));
    if (rec->store.is_started || rec->store.start.restart_step < 0 || !rec->other_path) return 0;
    const int code = amsrecord_store_log_start_in(&rec->store, rec->other_path, 1);
    /* Calling again cannot help with a file that this library does not resume. */
    if (!code || code == AMSRECORD_ERROR_FOREIGN) free(rec->other_path), rec->other_path = NULL;
    return code;
}

/* Tells readers that the last steps have no rows, and are not merely uncommitted. */
static int note_idle(amsrecord *rec) {
    if (rec->idle_step < 0 || rec->idle_step != rec->step || rec->buffer.rows) return 0;
    return amsrecord_store_note_idle(&rec->store, rec->idle_step);
}

/* Handles an append without rows: notes its step, and commits if that is due. */
static int keep_nothing(amsrecord *rec, int64_t step) {
    TRY(log_start(rec));
    if (is_flush_due(rec)) TRY(commit(rec));
    rec->has_steps = step >= 0, rec->step = rec->idle_step = step;
    if (step < 0 || now() < rec->next_idle_note) return 0;
    rec->next_idle_note = now() + (int64_t)min_u64((uint64_t)rec->flush_interval, SYNC_INTERVAL);
    return note_idle(rec);
}

/* Fixes the schema if this is the first append, from the arrays in `stage` or else from the
 * options. Then it makes an append whose columns the caller must fill in, but for the weights. */
int amsrecord_append_begin(amsrecord *rec, const Stage *stage, Append *append) {
    static const double one = 1;
    const Schema *schema = &rec->schema;
    if (!schema->is_fixed) {
        TRY(amsrecord_names_fix(rec, stage));
        rec->schema.is_fixed = 1;
        TRY(amsrecord_match(&rec->store));
        EACH(Attribute, own, schema->attributes) {
            const Attribute *first = amsrecord_attribute_find(&rec->first_attributes, own->key);
            if (is_users(own->key)) TRY(amsrecord_match_attribute(rec->first_path, first, own));
        }
        EACH(Attribute, own, schema->labels) {
            const Attribute *first = amsrecord_attribute_find(&rec->first_attributes, own->key);
            TRY(amsrecord_match_attribute(rec->first_path, first, own));
        }
        TRY(amsrecord_bytes_resize(
            &rec->columns, (extra_column(schema) + COUNT(Extra, schema->extras)) * sizeof(Column)));
    }
    *append = (Append){.columns = ITEMS(Column, rec->columns)};
    append->columns[weight_column(schema)] =
        (Column){(const uint8_t *)&one, 0, AMSRECORD_FLOAT64, 0};
    return 0;
}

/* Lists the rows that the mask keeps. */
static int apply_mask(amsrecord *rec, Append *append) {
    append->kept_rows = append->rows;
    if (!append->keep) return 0;
    TRY(amsrecord_bytes_resize(&rec->kept, (uint64_t)append->rows * sizeof(size_t)));
    size_t *kept = ITEMS(size_t, rec->kept), count = 0;
    for (size_t row = 0; row < append->rows; row++)
        kept[count] = row, count += append->keep[row] != 0;
    if (count < append->rows) append->kept = kept, append->kept_rows = count;
    return 0;
}

/* Keeps all of an append's rows that its mask and the sampler want, or none. */
int amsrecord_append_rows(amsrecord *rec, int64_t step, Append *append) {
    TRY(check_step(rec, step));
    TRY(apply_mask(rec, append));
    TRY(amsrecord_values_check(rec, append));
    rec->has_accepted = 1, rec->has_columns |= append->rows > 0;
    if (rec->store.restart_pending) TRY(amsrecord_store_restart(&rec->store));
    if (rec->schema.weighted && append->kept_rows) TRY(amsrecord_sampler_draw(rec, step, append));
    const uint64_t before = total_rows(rec);
    int code = append->kept_rows ? keep_rows(rec, step, append) : keep_nothing(rec, step);
    /* If only the last sync failed, the rows are kept, and so is their step. */
    if (!code || total_rows(rec) > before) rec->has_steps = step >= 0, rec->step = step;
    return code;
}

/* A program whose appends were all refused or left unfinished must not lose a restart's rows. */
static int may_restart(const amsrecord *rec) { return rec->has_accepted || !rec->has_tried; }

int amsrecord_append_flush(amsrecord *rec, int with_sync) {
    int code = may_restart(rec) ? amsrecord_store_restart(&rec->store) : 0;
    if (!code && rec->buffer.memory && rec->prepared_steps < 0)
        code = amsrecord_append_prepare(rec, rec->has_steps > 0); /* An attribute is still due. */
    if (!code) code = commit(rec);
    if (!code && with_sync) code = sync_rows(rec);
    if (!code && with_sync) code = note_idle(rec);
    /* If the file has left its path, that is the error to report. */
    TRY(amsrecord_store_check_path(&rec->store));
    return code;
}

/* Commits, and closes and unlocks the file. A program that has not finished may have failed, so it
 * too must not lose a restart's rows. */
int amsrecord_append_close(amsrecord *rec, int is_finished) {
    if (rec->store.state != CLOSED) {
        rec->has_tried |= !is_finished;
        TRY(amsrecord_append_flush(rec, 0)); /* Closing the store syncs it. */
        if (rec->store.start.restart_step >= 0 && may_restart(rec)) TRY(log_start(rec));
        if (may_restart(rec)) TRY(amsrecord_place_log_idle_job(rec));
        TRY(amsrecord_store_close(&rec->store, rec->idle_step, is_finished));
    }
    amsrecord_store_free(&rec->store);
    return 0;
}
