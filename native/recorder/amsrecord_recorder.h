/* The recorder: the layer between the public calls and the store. Nothing here is public.
 *
 *   amsrecord_api.c       the public calls that open, ask, flush and close
 *   amsrecord_tables.c    the public calls that append columns by their addresses
 *   amsrecord_puts.c      the public calls that append arrays
 *   amsrecord_attrs.c     the public calls that set attributes and units
 *   amsrecord_handles.c   locks a handle, and lists the open ones
 *
 *   amsrecord_arrays.c    finds an array's rows, components and grid, and gathers its values
 *   amsrecord_stage.c     turns the arrays that a thread has put into the columns of an append
 *   amsrecord_names.c     fixes the columns' names, units and shapes, and the extras
 *   amsrecord_append.c    the one path of an append, which decides when to commit
 *   amsrecord_sampler.c   keeps a share of the rows, with amsrecord_rarity.c and amsrecord_budget.c
 *   amsrecord_buffer.c    holds appended rows, and commits them
 *   amsrecord_values.c    checks, converts and copies the caller's values
 *
 *   amsrecord_place.c     chooses the rank's file, and opens it
 *   amsrecord_options.c   checks the options, and turns them into a schema
 *   amsrecord_launcher.c  finds the job's size
 */
#ifndef AMSRECORD_RECORDER_H
#define AMSRECORD_RECORDER_H

#include "amsrecord_store.h"

#include <pthread.h>

enum {
    MAX_SIDE_COLUMNS = 1 << 16, /* the inputs and the outputs are each a side */
    MAX_SIDE_BYTES = 1 << 30    /* in one row */
};

#define FORTRAN_ORDER "Fortran lists these axes in the opposite order"
#define SAY_COMPONENTS                                                                             \
    "say which axes are those of its components (component_axes= in Fortran, .components() in "    \
    "C++)"

/* Where the cells of one column lie. A cell is what it has in one row: a value, a grid of them, or
 * an extra's components. */
typedef struct {
    const uint8_t *data;
    size_t stride;  /* in bytes; 0 if one cell holds for all rows */
    int type;       /* as the caller gave it */
    int is_uniform; /* whether one value holds for all of a cell */
} Column;

/* The arguments of one append. */
typedef struct {
    size_t rows;
    Column *columns;     /* the inputs, the outputs, the predicate, the weights and the extras */
    const uint8_t *keep; /* the caller's mask, or NULL */
    size_t kept_rows;    /* after that mask and any sampling */
    size_t *kept;        /* their indices; NULL if those are all rows */
} Append;

/* The rows that were appended, but are not in the file yet. */
typedef struct {
    uint8_t *memory; /* one section for each dataset; NULL until the first rows come */
    size_t rows, capacity;
    size_t max_append_rows; /* a larger append bypasses the buffer */
    Bytes step_entries;     /* the step index's entries for these rows, counted from the first */
} Buffer;

/* This rank's part of a grid. */
typedef struct {
    Shape whole, padded; /* the whole grid, and the tile with its halo */
    uint64_t start[AMSRECORD_MOST_GRID_AXES], halo_low[AMSRECORD_MOST_GRID_AXES];
    int is_tile; /* whether the file says where its tile lies */
} Block;

/* What an array is to an append. The first two are also the indices of the sides. */
typedef enum { AS_INPUT, AS_OUTPUT, AS_EXTRA, AS_PREDICATE, AS_MASK } Use;

/* An array of an append, without its halo, and with each cell's values side by side. */
typedef struct {
    Use use;
    char *name;    /* NULL if it has none */
    size_t number; /* without one, its place in its list */
    Shape rows, components;
    size_t row_count, component_count;
    int says_components; /* whether the caller said how many axes of components it has */
    int is_plain;        /* whether it is one real for each row */
    Column first;        /* its first component */
    size_t component_stride;
    Bytes copy;

    enum { NOT_PUT, PUT, FAILED_PUT, DROPPED } state; /* in the append under way */
    size_t turn;                                      /* its place among that append's puts */
    size_t times;                                     /* how often it was put since the last end */
    size_t place;       /* its first column, if `placed_in` is current */
    uint64_t placed_in; /* the version of the names that it was found in */
} Put;

/* The arrays of an append under way. The memory of earlier ones is used again. */
typedef struct Stage {
    struct Stage *next;
    int is_taken;
    pthread_t thread; /* that has taken it */
    Bytes puts;
    size_t turns;    /* the puts since the last end */
    size_t expected; /* the index of the put that is likely to come next */
    int failure;     /* the code of a put that failed, or 0 */
    char *message;   /* and its message */
} Stage;

enum { HALF_OCTAVES = 128, MOST_FEATURES = 128, SLICE_ROWS = 4096 };

/* Turns scores into chances of being kept, so that about `fraction` of all rows are. */
typedef struct {
    double fraction, factor;
    double rows, spent;             /* the rows so far, and how many of them are kept on average */
    uint64_t history[HALF_OCTAVES]; /* of all scores */
} Budget;

typedef struct Rarity Rarity;

typedef struct {
    double fraction; /* 0 without sampling */
    int covers;      /* whether it prefers rare inputs */
    int is_seeded;
    uint64_t state; /* of the random numbers */
    Budget budget;
    Rarity *rarity;
    Bytes weights, scores, features;
} Sampler;

/* What a feature has for NaN and infinity. Any other value is far smaller. */
#define NOT_FINITE 0x1p500

struct amsrecord {
    pthread_mutex_t mutex; /* Only the options and the paths may be read without it. */
    amsrecord *next;       /* in the list of open handles */
    uint8_t *fork_flag;    /* NULL, or a byte that is 0 in a forked child */

    Schema schema;
    Block block;
    size_t given_columns[2]; /* the numbers of inputs and outputs in the options */
    Bytes given_labels;      /* the names and units in the options */
    Bytes units;             /* from amsrecord_set_unit, as attributes under the columns' names */
    Bytes names;             /* a pointer to each column's name, into `name_texts` */
    Bytes name_texts;
    uint64_t names_version;
    int64_t flush_interval; /* in nanoseconds; negative for no timer */

    char *path;
    char *other_path; /* this rank's file with the opposite `predicate`, while a restart needs it */
    /* If this rank's first file has another tile: its path, its attributes and its last step. */
    char *first_path;
    Bytes first_attributes;
    int64_t first_last_step;

    Store store;
    Buffer buffer;
    Sampler sampler;
    Stage *stages;             /* at least one for each thread that is between a put and its end */
    Stage own_stage;           /* for the calls that take all arrays at once */
    Bytes columns, mask, kept; /* scratch space for an append */
    Bytes first_masks;         /* the checksums of the masks of `first_mask_step` */
    int64_t first_mask_step;

    /* These are times of the monotonic clock, in nanoseconds. */
    int64_t next_flush, next_sync, next_idle_note;
    int64_t step;       /* the step of the last append, or -1 */
    int64_t idle_step;  /* that of the last append without rows, or -1 */
    int has_steps;      /* whether the appends have steps; -1 before the first */
    int prepared_steps; /* whether the file was prepared for steps; -1 if it must be prepared */
    int has_tried;      /* whether an append was begun; then only an accepted one restarts */
    int has_accepted;   /* whether one has passed all checks */
    int has_columns;    /* whether such an append has fixed the schema for good */
    int has_ended;      /* whether amsrecord_end_append was ever called */
    int has_reported;   /* whether closing has told of lost appends */
    size_t dropped;     /* the unfinished appends that another has replaced */
    size_t refusals;    /* those that closing is to report */
    char *first_refusal;
};

static inline size_t feature_count(const Schema *schema) {
    return schema->columns[0] + schema->columns[1];
}
static inline size_t predicate_column(const Schema *schema) { return feature_count(schema); }
static inline size_t weight_column(const Schema *schema) { return feature_count(schema) + 1; }
static inline size_t extra_column(const Schema *schema) { return feature_count(schema) + 2; }

static inline const char *column_name(const amsrecord *rec, size_t column) {
    return ITEMS(const char *, rec->names)[column];
}

/* Returns which of the caller's rows is the i-th that is kept. */
static inline size_t kept_row(const Append *append, size_t i) {
    return append->kept ? append->kept[i] : i;
}

static inline uint64_t total_rows(const amsrecord *rec) {
    return store_rows(&rec->store) + rec->buffer.rows;
}

static inline int64_t last_step(const amsrecord *rec) {
    return rec->step >= 0 ? rec->step : store_last_step_at_open(&rec->store);
}

static inline double lesser(double a, double b) { return a < b ? a : b; }
static inline double greater(double a, double b) { return a > b ? a : b; }

/* Returns the square root of a normal number or 0. It spares users a link to libm. */
static inline double square_root(double value) {
    double root = from_bits((bits_of(value) + bits_of(1)) / 2);
    for (int i = 0; i < 4; i++)
        root = (root + value / root) / 2;
    return value > 0 ? root : 0;
}

/* amsrecord_handles.c */
int amsrecord_handle_lock(amsrecord *rec);
int amsrecord_handle_enter(amsrecord *rec);
int amsrecord_handle_leave(amsrecord *rec, int code);
int amsrecord_handle_leave_append(amsrecord *rec, int code);
int amsrecord_handle_list(amsrecord *rec);
int amsrecord_handle_report_lost(amsrecord *rec);
void amsrecord_handle_unlist(const amsrecord *rec);

/* amsrecord_arrays.c */
int amsrecord_array_check(const amsrecord_array *array, const char *what);
int amsrecord_array_copy(const amsrecord_array *array, Bytes *copy);
int amsrecord_array_take(const amsrecord *rec, const amsrecord_array *array, int may_borrow,
                         Put *put);
const char *amsrecord_array_label(Phrase phrase, const Put *put);

/* amsrecord_stage.c */
int amsrecord_stage_append(amsrecord *rec, Stage *stage, int64_t step, const amsrecord_array *keep);

/* amsrecord_names.c */
int amsrecord_is_utf8(const char *text);
int amsrecord_names_set_label(Bytes *labels, const char *key, const char *const *texts,
                              size_t count);
void amsrecord_names_add_component(Bytes *texts, const Put *put, uint64_t index);
int amsrecord_names_fix(amsrecord *rec, const Stage *stage);
void amsrecord_names_clear(amsrecord *rec);
extern const char *const amsrecord_label_keys[2][2];

/* amsrecord_append.c */
void amsrecord_append_init(amsrecord *rec);
int amsrecord_append_begin(amsrecord *rec, const Stage *stage, Append *append);
int amsrecord_append_rows(amsrecord *rec, int64_t step, Append *append);
int amsrecord_append_prepare(amsrecord *rec, int with_steps);
int amsrecord_append_flush(amsrecord *rec, int with_sync);
int amsrecord_append_close(amsrecord *rec, int is_finished);

/* amsrecord_sampler.c */
int amsrecord_sampler_draw(amsrecord *rec, int64_t step, Append *append);
void amsrecord_sampler_free(Sampler *sampler);

/* amsrecord_rarity.c */
Rarity *amsrecord_rarity_new(size_t features);
void amsrecord_rarity_take(Rarity *rarity, size_t feature, double *values, size_t rows);
void amsrecord_rarity_score(Rarity *rarity, size_t rows, double *scores);
void amsrecord_rarity_free(Rarity *rarity);

/* amsrecord_budget.c */
void amsrecord_budget_spend(Budget *budget, double *scores, size_t rows);

/* amsrecord_buffer.c */
int amsrecord_buffer_allocate(Buffer *buffer, const Store *store);
int amsrecord_buffer_append(Buffer *buffer, Store *store, int64_t step, const Append *append,
                            int commit_now);
int amsrecord_buffer_commit(Buffer *buffer, Store *store);

/* amsrecord_values.c */
int amsrecord_values_check(const amsrecord *rec, const Append *append);
void amsrecord_values_copy(const Dataset *dataset, const Append *append, size_t first, size_t count,
                           uint8_t *to);
int amsrecord_values_write(Hdf5File *h5, const Dataset *dataset, const Append *append,
                           uint8_t *scratch, size_t scratch_rows);

/* amsrecord_place.c */
int amsrecord_place_open(amsrecord *rec, const char *directory, const amsrecord_options *options);
int amsrecord_place_log_idle_job(const amsrecord *rec);

/* amsrecord_options.c */
int amsrecord_options_parse(amsrecord *rec, const char *directory, const char *domain_name,
                            const amsrecord_options *options);

/* amsrecord_launcher.c */
int64_t amsrecord_launcher_size(int64_t rank);

#endif
