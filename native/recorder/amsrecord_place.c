/* Chooses the rank's file, and opens it. A rank whose first file has another tile goes on in a
 * further file, whose name has the tile's ranges. */
#include "amsrecord_recorder.h"

#include <dirent.h>
#include <time.h>

enum { MAX_NAME_BYTES = 240 }; /* leaves room for the suffixes of the lock file and the draft */

/* Returns whether a name can be that of a file or directory that is not hidden. */
static int is_plain_name(const char *name) {
    for (const uint8_t *at = (const uint8_t *)name; *at; at++)
        if (*at < ' ' || *at == 0x7F || *at == '/' || *at == '\\') return 0;
    return *name && *name != '.' && strlen(name) <= MAX_NAME_BYTES && amsrecord_is_utf8(name);
}

/* Puts a file's name into `name`. `ranges` is empty for a rank's first file. */
static int name_file(const Schema *schema, const char *prefix, const char *ranges, int predicate,
                     Phrase name) {
    snprintf(name, sizeof(Phrase), "%s%s_%" PRId64 "%s.h5", prefix, ranges, schema->rank,
             predicate ? ".debug" : "");
    if (*prefix && is_plain_name(name)) return 0;
    return BAD_ARGUMENT(
        "the file prefix '%s' must be a short, printable name without a leading dot "
        "or a slash: set prefix (it defaults to the domain name), and put any "
        "folders in the directory",
        prefix);
}

/* Creates the run's directory. Its path is made absolute, since the program may change its working
 * directory. The caller frees that. */
static int make_folder(amsrecord *rec, const char *directory, const amsrecord_options *options,
                       char **folder) {
    const char *run = options->run;
    if (run && (!is_plain_name(run) || *run == ' ' || run[strlen(run) - 1] == ' '))
        return BAD_ARGUMENT("run '%s' must be one plain folder name, such as 'job7'", run);
    if (run)
        TRY(amsrecord_attribute_set(&rec->schema.attributes, "amsrecord_run", AMSRECORD_TEXT,
                                    (Shape){0}, run, strlen(run) + 1));
    char *given = amsrecord_format_string("%s%s%s", directory, run ? "/" : "", run ? run : "");
    if (!given) return amsrecord_fail_memory();
    int code = amsrecord_io_make_directory(given, options->fsync != AMSRECORD_FSYNC_NEVER);
    if (!code && !(*folder = realpath(given, NULL)))
        code = amsrecord_fail_system("find the directory", given);
    free(given);
    return code;
}

static Start new_start(int64_t rank, const amsrecord_options *options) {
    struct timespec time = {0, 0};
    clock_gettime(CLOCK_REALTIME, &time);
    return (Start){.time = (int64_t)time.tv_sec * 1000000000 + time.tv_nsec,
                   .size = options->size ? options->size : amsrecord_launcher_size(rank),
                   .restart_step = options->restart_step,
                   .idle_step = AMSRECORD_NO_STEP};
}

static int open_named(amsrecord *rec, const char *folder, const char *name,
                      const amsrecord_options *options) {
    if (!(rec->path = amsrecord_format_string("%s/%s", folder, name)))
        return amsrecord_fail_memory();
    return amsrecord_store_open(&rec->store, rec->path, options->fsync,
                                new_start(rec->schema.rank, options));
}

/* Sets the attribute that has the whole grid, and then the tile's first cell. */
static int set_tile(amsrecord *rec) {
    const size_t axes = rec->block.whole.ndims;
    uint64_t numbers[2 * AMSRECORD_MOST_GRID_AXES];
    memcpy(numbers, rec->block.whole.sizes, 8 * axes);
    memcpy(numbers + axes, rec->block.start, 8 * axes);
    rec->block.is_tile = 1;
    return amsrecord_attribute_set(&rec->schema.attributes, "amsrecord_tile", AMSRECORD_INT64,
                                   (Shape){1, {2 * axes}}, numbers, 16 * axes);
}

/* Returns whether the open file has the same whole grid as this recorder, but another tile. */
static int has_other_tile(const amsrecord *rec) {
    const Block *block = &rec->block;
    const Attribute *tile = amsrecord_attribute_find(&rec->store.h5.attributes, "amsrecord_tile");
    const Shape row = row_shape(rec->store.h5.datasets); /* the channels, and then the tile */
    const size_t axes = block->whole.ndims;
    int differs = !tile;
    if (row.ndims != axes + 1 || !(tile || block->is_tile)) return 0;
    for (size_t axis = 0; axis < axes; axis++) {
        const uint64_t size = row.sizes[axis + 1];
        if ((tile ? (uint64_t)amsrecord_attribute_number(tile, axis) : size) !=
            block->whole.sizes[axis])
            return 0;
        differs |= size != rec->schema.grid.sizes[axis] ||
                   (uint64_t)amsrecord_attribute_number(tile, axes + axis) != block->start[axis];
    }
    return differs;
}

/* Leaves the first file as it is, and opens that of this tile. */
static int open_further_file(amsrecord *rec, const char *folder, const char *prefix,
                             const amsrecord_options *options) {
    const Block *block = &rec->block;
    char ranges[42 * AMSRECORD_MOST_GRID_AXES + 1], *end = ranges;
    Phrase name;
    for (size_t axis = 0; axis < block->whole.ndims; axis++)
        end += sprintf(end, "%c%" PRIu64 "-%" PRIu64, axis ? '.' : '_', block->start[axis],
                       block->start[axis] + rec->schema.grid.sizes[axis]);
    TRY(name_file(&rec->schema, prefix, ranges, rec->schema.predicate, name));
    rec->first_attributes = rec->store.h5.attributes, rec->store.h5.attributes = (Bytes){0};
    rec->first_last_step = rec->store.h5.last_step;
    amsrecord_store_free(&rec->store);
    amsrecord_store_init(&rec->store, &rec->schema);
    rec->first_path = rec->path;
    TRY(open_named(rec, folder, name, options));
    if (options->restart_step >= 0 || rec->store.restart.rows)
        rec->first_last_step = AMSRECORD_NO_STEP;
    return 0;
}

static int open_in(amsrecord *rec, const char *folder, const char *prefix, const char *name,
                   const amsrecord_options *options) {
    const Schema *schema = &rec->schema;
    rec->other_path = amsrecord_format_string("%s/%s_%" PRId64 "%s.h5", folder, prefix,
                                              schema->rank, schema->predicate ? "" : ".debug");
    if (!rec->other_path) return amsrecord_fail_memory();
    TRY(open_named(rec, folder, name, options));
    const int may_differ = schema->grid.ndims && options->restart_step != 0;
    if (may_differ && store_resumed(&rec->store) && has_other_tile(rec))
        TRY(open_further_file(rec, folder, prefix, options));
    /* A recorder of the whole grid also goes on with a tile that is all of it. */
    const int has_tile = may_differ && store_attribute(&rec->store, "amsrecord_tile");
    return rec->block.is_tile || rec->first_path || has_tile ? set_tile(rec) : 0;
}

/* Creates the directory, sets the handle's paths, and opens its store. */
int amsrecord_place_open(amsrecord *rec, const char *directory, const amsrecord_options *options) {
    const char *prefix = options->prefix ? options->prefix : rec->schema.domain;
    char *folder = NULL;
    Phrase name;
    TRY(name_file(&rec->schema, prefix, "", rec->schema.predicate, name));
    TRY(make_folder(rec, directory, options, &folder));
    const int code = open_in(rec, folder, prefix, name, options);
    free(folder);
    return code;
}

/* Returns the rank in a file's name that starts with this prefix and its "_", or else -1. */
static int64_t rank_in(const char *name, const char *prefix, size_t length) {
    if (strncmp(name, prefix, length)) return -1;
    const size_t digits = strspn(name += length, "0123456789");
    const int is_file = !strcmp(name + digits, ".h5") || !strcmp(name + digits, ".debug.h5");
    return is_file && digits && digits <= 18 ? strtoll(name, NULL, 10) : -1;
}

/* A restart whose ranks have no file at all must still replace the steps of the ranks that it
 * lacks. So its rank 0 logs it in the file of the lowest of those. */
int amsrecord_place_log_idle_job(const amsrecord *rec) {
    const Store *store = &rec->store;
    if (rec->schema.rank || store->is_started || store->start.restart_step < 0) return 0;
    if (!store->start.size) return 0;
    const char *prefix = strrchr(rec->path, '/') + 1;
    char *folder = amsrecord_format_string("%.*s", (int)(prefix - rec->path), rec->path);
    if (!folder) return amsrecord_fail_memory();
    DIR *listing = opendir(folder);
    int code = listing ? 0 : amsrecord_fail_system("list the directory", folder);
    int64_t lowest = INT64_MAX;
    char name[256] = "";
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const size_t length = (size_t)(strrchr(prefix, '_') + 1 - prefix);
        const int64_t rank = rank_in(entry->d_name, prefix, length);
        if (rank >= 0 && rank < lowest)
            lowest = rank, snprintf(name, sizeof name, "%.255s", entry->d_name);
    }
    if (listing) closedir(listing);
    if (*name && lowest >= store->start.size) {
        char *path = amsrecord_format_string("%s%s", folder, name);
        code = path ? amsrecord_store_log_start_in(store, path, 0) : amsrecord_fail_memory();
        free(path);
    }
    free(folder);
    return code == AMSRECORD_ERROR_FOREIGN ? 0 : code; /* Calling again could not help. */
}
