/* The loop over one tile, which is inlined around each likelihood's formula. */
#ifndef FL_ELEMENTWISE_LOOP_H
#define FL_ELEMENTWISE_LOOP_H

#define EACH_PARAMETER(p, f) EACH_IN_GROUP(p, FL_MAX_PARAMETERS) if (p < (f).parameters)
#define EACH_PROLOGUE_VALUE(k, f) EACH_IN_GROUP(k, MAX_PROLOGUE_VALUES) if (k < (f).prologue_values)

typedef enum { QUICK, CACHED, CAREFUL } prologue_mode;

typedef struct {
    wide_sum loss, gradient[FL_MAX_PARAMETERS];
    vmask refused, bad_target;
} elementwise_tally;

/* Some vectors in a row: one with at most LANES lanes, or ELEMENTWISE_GROUP whole ones. All but
 * `at` and a lone vector's `count` are known to the compiler. */
typedef struct {
    int64_t at;
    int vectors, count;
    prologue_mode mode;
    tile_kind kind;
} vector_group;

/* A property of the tile, or what it is known to be for PACKED_TRAINING. */
#define UNLESS_TRAINING(g, property, known)                                                        \
    ((g).kind == PACKED_TRAINING ? (known) : (bool)(property))

/* The CPU's own prefetcher stops at each page's end, and rests between tiles. ALTERNATE arrays,
 * which mostly come in pairs that share their lines, are quicker without this. */
FL_INLINE void prefetch_a_page_ahead(vector_access access, const char *group) {
    if (access == ALTERNATE) return;
    const int bytes = UNIFORM_LENGTH * (access == PACKED ? sizeof(real) : sizeof(uint16_t));
    EACH_IN_GROUP(line, (bytes + 63) / 64) {
        __builtin_prefetch((const void *)((uintptr_t)group + 4096 + 64 * (uintptr_t)line));
    }
}

FL_INLINE void load_group(const tile_array *array, vector_group g, vreal *v) {
    const char *data = as_base(array->data + g.at * array->stride);
    if (g.vectors == 1) {
        v[0] = v_load_by(array->access, data, g.count);
        return;
    }
    WITH_CONSTANT_ACCESS(g.kind == ANY_TILE ? array->access : PACKED, access, {
        if (g.kind != PACKED_TRAINING) prefetch_a_page_ahead(access, data);
        EACH_IN_GROUP(i, ELEMENTWISE_GROUP) v[i] = v_load_whole(access, data, i * LANES);
    });
}

FL_INLINE void store_group(const tile_array *array, vector_group g, const vreal *v) {
    char *data = as_base(array->data + g.at * array->stride);
    if (g.vectors == 1) {
        v_store_by(array->access, data, v[0], g.count);
        return;
    }
    WITH_CONSTANT_ACCESS(g.kind == ANY_TILE ? array->access : PACKED, access, {
        EACH_IN_GROUP(i, ELEMENTWISE_GROUP) v_store_whole(access, data, i * LANES, v[i]);
    });
}

/* Counting to a constant lets the compiler unroll early, and so keep the arrays in registers. */
#define EACH_VECTOR_OF(i, g) EACH_IN_GROUP(i, ELEMENTWISE_GROUP) if (i < (g).vectors)

FL_INLINE void prepare_group(const elementwise_tile *tile, formula f, formula_mode options,
                             vector_group g, element_prologue *prologue) {
    const tile_array *last = &tile->array[PARAMETERS + f.parameters - 1];
    if (g.mode == CACHED) {
        const real *cached = as_base((char *)tile->cache->values + g.at * last->stride);
        EACH_VECTOR_OF(i, g) {
            prologue[i].refused = v_first_lanes(0);
            EACH_PROLOGUE_VALUE(k, f) {
                prologue[i].value[k] = v_load(cached + k * CACHE_PITCH + i * LANES);
            }
        }
        return;
    }
    vreal given[ELEMENTWISE_GROUP];
    load_group(last, g, given);
    if (g.vectors > 1 && f.joint_prologue &&
        UNLESS_TRAINING(g, !tile->array[WEIGHT].data && !tile->array[LOSSES].data, true) &&
        f.joint_prologue(given, prologue, options))
        return;
    EACH_VECTOR_OF(i, g) {
        prologue[i] = f.prologue(given[i], with_care(options, g.mode == CAREFUL));
    }
}

FL_INLINE void evaluate_group(const elementwise_tile *tile, formula f, formula_mode options,
                              vector_group g, const element_prologue *prologue, const vreal *target,
                              element_terms *terms) {
    vreal given[FL_MAX_PARAMETERS][ELEMENTWISE_GROUP];
    EACH_PARAMETER(p, f) {
        if (p < f.parameters - 1) load_group(&tile->array[PARAMETERS + p], g, given[p]);
    }
    EACH_VECTOR_OF(i, g) {
        vreal others[FL_MAX_PARAMETERS];
        EACH_PARAMETER(p, f) others[p] = p < f.parameters - 1 ? given[p][i] : V_ZERO;
        terms[i] =
            f.terms(target[i], others, prologue[i].value, with_care(options, g.mode == CAREFUL));
    }
}

/* Returns false if every weight is 1. The lanes past a tile's end have weight 0. */
FL_INLINE bool load_weight_group(const elementwise_tile *tile, vector_group g, vreal *weight) {
    if (__builtin_expect(UNLESS_TRAINING(g, tile->array[WEIGHT].data, false), 0))
        load_group(&tile->array[WEIGHT], g, weight);
    else if (g.count < LANES)
        weight[0] = v_fill_rest(v_splat(1), g.count, V_ZERO);
    else
        return false;
    return true;
}

FL_INLINE void deliver_group(const tile_array *array, bool stores, bool totals, wide_sum *sum,
                             vector_group g, const vreal *v) {
    if (stores) store_group(array, g, v);
    if (totals && g.vectors == 1) wide_sum_add(sum, v[0]);
    if (totals && g.vectors > 1) wide_sum_add_four(sum, v);
}

FL_INLINE void run_group(const elementwise_tile *tile, formula f, formula_mode options,
                         vector_group g, elementwise_tally *tally) {
    element_prologue prologue[ELEMENTWISE_GROUP];
    element_terms terms[ELEMENTWISE_GROUP];
    vreal weight[ELEMENTWISE_GROUP] = {0}, target[ELEMENTWISE_GROUP], result[ELEMENTWISE_GROUP];
    vmask refused[ELEMENTWISE_GROUP], bad_target[ELEMENTWISE_GROUP];
    prepare_group(tile, f, options, g, prologue);
    load_group(&tile->array[TARGET], g, target);
    evaluate_group(tile, f, options, g, prologue, target, terms);
    EACH_VECTOR_OF(i, g) {
        refused[i] = prologue[i].refused;
        if (g.mode != CAREFUL) refused[i] |= terms[i].needs_care;
        bad_target[i] = outside_domain(f.target, target[i]);
    }
    const bool weighs = load_weight_group(tile, g, weight);
    if (weighs) {
        EACH_VECTOR_OF(i, g) {
            tally->refused |= (refused[i] & v_nonzero(weight[i])) | v_bad_weights(weight[i], true);
            tally->bad_target |= bad_target[i] & v_nonzero(weight[i]);
            result[i] = v_times_unless_zero(weight[i], terms[i].loss);
        }
    } else {
        EACH_VECTOR_OF(i, g) {
            tally->refused |= refused[i];
            tally->bad_target |= bad_target[i];
            result[i] = terms[i].loss;
        }
    }
    deliver_group(&tile->array[LOSSES], UNLESS_TRAINING(g, tile->array[LOSSES].data, false),
                  UNLESS_TRAINING(g, tile->totals_loss, true), &tally->loss, g, result);
    /* The compiler moves the formula's work on the gradients down past this. */
    if (!UNLESS_TRAINING(g, tile->has_gradients, true)) return;
    const real factor = tile->gradient_factor;
    EACH_PARAMETER(p, f) {
        if (weighs) {
            EACH_VECTOR_OF(i, g) {
                result[i] = v_keep(v_nonzero(weight[i]), weight[i] * factor * terms[i].gradient[p]);
            }
        } else {
            EACH_VECTOR_OF(i, g) result[i] = factor * terms[i].gradient[p];
        }
        const tile_array *array = &tile->array[GRADIENT + p];
        deliver_group(array, UNLESS_TRAINING(g, array->data, true),
                      UNLESS_TRAINING(g, tile->totals_gradient[p], false), &tally->gradient[p], g,
                      result);
    }
}

/* Returns where the groups ended. */
FL_INLINE int64_t run_groups(const elementwise_tile *tile, formula f, formula_mode options,
                             prologue_mode mode, tile_kind kind, int64_t at, int64_t end,
                             elementwise_tally *tally) {
    for (; at + UNIFORM_LENGTH <= end; at += UNIFORM_LENGTH)
        run_group(tile, f, options, (vector_group){at, ELEMENTWISE_GROUP, LANES, mode, kind},
                  tally);
    return at;
}

FL_INLINE fl_status try_tile(const elementwise_tile *tile, formula f, formula_mode options,
                             prologue_mode mode, fl_sum *sums) {
    elementwise_tally tally;
    tally.refused = tally.bad_target = v_first_lanes(0);
    tally.loss = WIDE_ZERO;
    EACH_PARAMETER(p, f) tally.gradient[p] = WIDE_ZERO;
    fl_sum found[FL_MAX_SUMS] = {{0}};
    for (int64_t at = 0; at < tile->length;) {
        int64_t end = fl_min(at + WIDE_SUM_CHUNK * LANES, tile->length);
        if (!f.is_costly && mode == QUICK && tile->kind == PACKED_TRAINING)
            at = run_groups(tile, f, options, mode, PACKED_TRAINING, at, end, &tally);
        else if (!f.is_costly && mode != CAREFUL && tile->kind != ANY_TILE)
            at = run_groups(tile, f, options, mode, PACKED_TILE, at, end, &tally);
        else if (mode != CAREFUL)
            at = run_groups(tile, f, options, mode, ANY_TILE, at, end, &tally);
        for (; at < end; at += LANES)
            run_group(tile, f, options,
                      (vector_group){at, 1, (int)fl_min(end - at, LANES), mode, ANY_TILE}, &tally);
        if (tile->totals_loss) wide_sum_settle(&tally.loss, &found[0]);
        EACH_PARAMETER(p, f) {
            if (tile->totals_gradient[p]) wide_sum_settle(&tally.gradient[p], &found[1 + p]);
        }
    }
    if (v_any(tally.bad_target)) return FL_BAD_TARGET;
    if (v_any(tally.refused)) return FL_BAD_PARAMETER;
    for (int k = 0; k <= f.parameters; k++)
        if (k == 0 || tile->totals_gradient[k - 1]) fl_sum_add(&sums[k], fl_sum_value(found[k]));
    return FL_OK;
}

FL_INLINE void fill_cache(const elementwise_tile *tile, formula f, formula_mode options) {
    const tile_array last = tile->array[PARAMETERS + f.parameters - 1];
    const int64_t length = last.stride == 0 ? fl_min(tile->length, UNIFORM_LENGTH) : tile->length;
    prologue_cache *cache = tile->cache;
    vmask refused = v_first_lanes(0);
    for (int64_t at = 0; at < length; at += LANES) {
        int count = (int)fl_min(length - at, LANES);
        element_prologue prologue =
            f.prologue(v_load_first((const real *)last.data + at, count), options);
        refused |= prologue.refused & v_first_lanes(count);
        EACH_PROLOGUE_VALUE(k, f) {
            v_store(cache->values + k * CACHE_PITCH + at, prologue.value[k]);
        }
    }
    cache->state = v_any(refused) ? CACHE_REFUSED : CACHE_FILLED;
}

FL_INLINE fl_status elementwise_loop(const elementwise_tile *tile, formula f, formula_mode options,
                                     fl_sum *sums) {
    if (tile->cache && tile->cache->state == CACHE_EMPTY) fill_cache(tile, f, options);
    const fl_status status = tile->cache && tile->cache->state == CACHE_FILLED
                                 ? try_tile(tile, f, options, CACHED, sums)
                                 : try_tile(tile, f, options, QUICK, sums);
    return status == FL_OK ? status : try_tile(tile, f, options, CAREFUL, sums);
}

#endif
