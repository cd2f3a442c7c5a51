/* Turns the arrays of a stage into the columns of an append. The caller has the handle's lock. */
#include "amsrecord_recorder.h"

#define EACH_PUT(put) EACH(Put, put, stage->puts) if (put->state == PUT)

static int is_feature(const Put *put) { return put->use < AS_EXTRA; }

/* Fails unless an array has the rows of another, or one value for all. A flat array fits a mesh. */
static int check_rows(const Put *put, const Put *model) {
    static const Shape one_row = {0};
    const Shape *own = &put->rows, *wanted = model ? &model->rows : &one_row;
    if (!own->ndims ||
        (own->ndims > 1 && wanted->ndims > 1 ? is_same_shape(own, wanted)
                                             : put->row_count == (model ? model->row_count : 1)))
        return 0;
    Phrase labels[2], shapes[2];
    return BAD_ARGUMENT(
        "%s has the rows %s, but %s has %s, so they would not line up. " FORTRAN_ORDER
        ". If it is a vector or tensor, " SAY_COMPONENTS,
        amsrecord_array_label(labels[0], put), amsrecord_format_shape(shapes[0], own),
        model ? amsrecord_array_label(labels[1], model) : "each input",
        amsrecord_format_shape(shapes[1], wanted));
}

/* Finds the input or output that has the most axes of rows, or NULL if none has any. */
static int find_rows(const Stage *stage, const Put **model) {
    *model = NULL;
    EACH(Put, put, stage->puts) {
        Phrase label;
        if (put->state == DROPPED)
            return BAD_ARGUMENT(
                "a name was put twice, which began a new append, and that lacks %s: "
                "put each name once before end_append",
                amsrecord_array_label(label, put));
        if (put->state == PUT && is_feature(put) &&
            put->rows.ndims > (*model ? (*model)->rows.ndims : 0))
            *model = put;
    }
    return 0;
}

/* Returns whether axes that were taken for rows could as well be a vector's or a tensor's. */
static int looks_like_components(const Shape *rows, int on_grid, int has_step) {
    size_t tensor_axes = 0;
    if (on_grid && has_step && shape_count(rows) > 1 && shape_count(rows) <= 9) return 1;
    if (rows->ndims < (on_grid ? 1u : 2u)) return 0;
    for (size_t axis = 0; axis < rows->ndims; axis++)
        tensor_axes += rows->sizes[axis] == 6 || rows->sizes[axis] == 9;
    for (size_t end = 0; end < 2; end++) {
        const uint64_t size = rows->sizes[end * (rows->ndims - 1)];
        if (size == 2 || size == 3) return 1;
        if ((size == 6 || size == 9) && (rows->ndims == 2 || tensor_axes > 1)) return 1;
    }
    return 0;
}

/* Refuses a recording's first rows if they may be components. One array that says how many axes of
 * components it has settles that for all, and so do the names of a file that is resumed. */
static int check_meaning(const amsrecord *rec, const Stage *stage, const Put *model, int has_step) {
    Phrase label, shape;
    if (!model || !model->name || !model->row_count || rec->given_columns[0] ||
        store_resumed(&rec->store) ||
        !looks_like_components(&model->rows, rec->schema.grid.ndims > 0, has_step))
        return 0;
    EACH_PUT(put) {
        if (is_feature(put) && put->says_components && is_same_shape(&put->rows, &model->rows))
            return 0;
    }
    return BAD_ARGUMENT("%s has axes, %s, that could be rows or the components of a vector or "
                        "tensor: " SAY_COMPONENTS ", or that it has none "
                        "(component_axes=[integer ::], .components(0)). " FORTRAN_ORDER,
                        amsrecord_array_label(label, model),
                        amsrecord_format_shape(shape, &model->rows));
}

static int refuse_name(const amsrecord *rec, const Put *put, size_t first, size_t count) {
    Phrase label, shape;
    Bytes names = {0};
    amsrecord_bytes_add_text(&names, "%s", count ? "" : "none");
    for (size_t i = 0; i < min_u64(count, 12); i++)
        amsrecord_bytes_add_text(&names, "%s'%.80s'", i ? ", " : "",
                                 put->use == AS_EXTRA ? ITEMS(Extra, rec->schema.extras)[i].name
                                                      : column_name(rec, first + i));
    int code = amsrecord_bytes_check(&names);
    if (!code)
        code = BAD_ARGUMENT(
            "%s, with %s in each row, is not in this recording, which has %s%s: use "
            "those, or record under another prefix",
            amsrecord_array_label(label, put), amsrecord_format_shape(shape, &put->components),
            (char *)names.data, count > 12 ? " and more" : "");
    free(names.data);
    return code;
}

/* Finds the columns of a named input or output. `likely` is where the put before it ended. */
static int place_feature(const amsrecord *rec, Put *put, size_t likely) {
    const size_t first = put->use == AS_OUTPUT ? rec->schema.columns[0] : 0;
    const size_t count = rec->schema.columns[put->use], own = put->component_count;
    Bytes names = {0};
    for (size_t i = 0; i < own; i++)
        amsrecord_names_add_component(&names, put, i);
    int is_found = 0;
    for (size_t i = 0; !names.failed && !is_found && i < count; i++) {
        const char *name = (const char *)names.data;
        put->place = first + (likely + i) % count;
        is_found = put->place + own <= first + count;
        for (size_t j = 0; is_found && j < own; j++, name = next_text(name))
            is_found = !strcmp(name, column_name(rec, put->place + j));
    }
    free(names.data);
    TRY(amsrecord_bytes_check(&names));
    return is_found ? 0 : refuse_name(rec, put, first, count);
}

static int place_extra(const amsrecord *rec, Put *put) {
    const Schema *schema = &rec->schema;
    EACH(Extra, extra, schema->extras) {
        put->place = extra_column(schema) + (size_t)(extra - ITEMS(Extra, schema->extras));
        if (!strcmp(extra->name, put->name) && is_same_shape(&extra->shape, &put->components))
            return 0;
    }
    return refuse_name(rec, put, 0, COUNT(Extra, schema->extras));
}

/* An extra keeps its type. Values of another are taken only if none of them can be rounded. */
static int check_extra_type(const Schema *schema, const Put *put) {
    const int stored = ITEMS(Extra, schema->extras)[put->place - extra_column(schema)].type;
    const int given = put->first.type;
    Phrase label;
    if (is_integer(stored) ? is_integer(given)
                           : kind_of(given) == kind_of(stored) &&
                                 (stored == AMSRECORD_BOOL || size_of(given) <= size_of(stored)))
        return 0;
    return BAD_ARGUMENT("%s is %s, but this recording's is %s, which its first rows fixed: give it "
                        "one type throughout",
                        amsrecord_array_label(label, put), amsrecord_type_name(given),
                        amsrecord_type_name(stored));
}

/* Finds where each array belongs. Those without names follow each other. */
static int place_puts(amsrecord *rec, const Stage *stage) {
    const Schema *schema = &rec->schema;
    size_t counts[2] = {0, 0};
    EACH_PUT(put) {
        if (put->use == AS_PREDICATE)
            put->place = predicate_column(schema);
        else if (!put->name)
            put->place = counts[put->use] + (put->use == AS_OUTPUT ? schema->columns[0] : 0);
        else if (put->placed_in != rec->names_version) {
            put->placed_in = 0;
            TRY(is_feature(put) ? place_feature(rec, put, counts[put->use])
                                : place_extra(rec, put));
            put->placed_in = rec->names_version;
        }
        if (put->use == AS_EXTRA && put->row_count) TRY(check_extra_type(schema, put));
        if (is_feature(put)) counts[put->use] += put->component_count;
    }
    if (stage == &rec->own_stage
            ? counts[0] == schema->columns[0] && counts[1] == schema->columns[1]
            : counts[0] + counts[1] <= feature_count(schema))
        return 0;
    return BAD_ARGUMENT("the options say %zu inputs and %zu outputs, not %zu and %zu%s",
                        schema->columns[0], schema->columns[1], counts[0], counts[1],
                        stage == &rec->own_stage ? ". In Fortran, the last axis is the columns"
                                                 : "");
}

/* Fills in the append's columns, and fails unless each gets its values. */
static int fill_columns(const amsrecord *rec, const Stage *stage, const Append *append) {
    const Schema *schema = &rec->schema;
    const size_t total = extra_column(schema) + COUNT(Extra, schema->extras);
    Column *columns = append->columns;
    for (size_t i = 0; i < total; i++)
        if (i != weight_column(schema)) columns[i].data = NULL;
    EACH_PUT(put) {
        const size_t count = is_feature(put) ? put->component_count : 1;
        for (size_t i = 0; i < count; i++) {
            columns[put->place + i] = put->first;
            columns[put->place + i].data += i * put->component_stride;
        }
    }
    for (size_t i = 0; i < total; i++)
        if (!columns[i].data && i != predicate_column(schema))
            return BAD_ARGUMENT("this append lacks '%s': put the same names in every append, or "
                                "record under another prefix",
                                i < feature_count(schema)
                                    ? column_name(rec, i)
                                    : ITEMS(Extra, schema->extras)[i - extra_column(schema)].name);
    if (!append->rows || !columns[predicate_column(schema)].data == !schema->predicate) return 0;
    return BAD_ARGUMENT(
        "%s", schema->predicate ? "the options ask for a predicate: give one in every append"
                                : "a predicate needs the option predicate: set that, or give none");
}

/* Gives the append a mask with a byte for each row. */
static int set_mask(amsrecord *rec, const amsrecord_array *keep, const Put *model, Append *append) {
    Put mask = {.use = AS_MASK};
    int code = amsrecord_array_take(rec, keep, 1, &mask);
    if (!code) code = check_rows(&mask, model);
    if (!code) code = amsrecord_bytes_resize(&rec->mask, max_u64(append->rows, 1));
    if (!code) {
        uint8_t *flags = rec->mask.data;
        amsrecord_convert(flags, AMSRECORD_BOOL, mask.first.data, mask.first.type, mask.row_count);
        if (!mask.rows.ndims) memset(flags, *flags, append->rows);
        append->keep = flags;
    }
    free(mask.copy.data);
    return code;
}

/* Appends the arrays of a stage. `keep` may be NULL. */
int amsrecord_stage_append(amsrecord *rec, Stage *stage, int64_t step,
                           const amsrecord_array *keep) {
    const Put *model;
    Append append;
    TRY(find_rows(stage, &model));
    TRY(amsrecord_append_begin(rec, stage, &append));
    append.rows = model ? model->row_count : 1;
    TRY(place_puts(rec, stage));
    EACH_PUT(put) TRY(check_rows(put, model));
    if (!rec->has_columns) TRY(check_meaning(rec, stage, model, step >= 0));
    TRY(fill_columns(rec, stage, &append));
    if (keep) TRY(set_mask(rec, keep, model, &append));
    return amsrecord_append_rows(rec, step, &append);
}
