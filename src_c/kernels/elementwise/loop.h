/* The loop over one tile, which is inlined around each likelihood's formula. */
#ifndef FL_ELEMENTWISE_LOOP_H
#define FL_ELEMENTWISE_LOOP_H

#define EACH_PARAMETER(p) EACH_IN_GROUP(p, FL_MAX_PARAMETERS)

typedef enum { QUICK, CACHED, CAREFUL } prologue_mode;

typedef struct {
    wide_sum loss, gradient[FL_MAX_PARAMETERS];
    vmask refused;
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

FL_INLINE void prepare_group(const elementwise_tile *tile, elementwise_likelihood likelihood,
                             vector_group g, element_prologue *prologue) {
    const tile_array *last = &tile->array[PARAMETER + LAST_PARAMETER];
    if (g.mode == CACHED) {
        const real *cached = as_base((char *)tile->cache->values + g.at * last->stride);
        EACH_VECTOR_OF(i, g) {
            prologue[i].refused = v_first_lanes(0);
            EACH_IN_GROUP(k, PROLOGUE_VALUES) {
                prologue[i].value[k] = v_load(cached + k * CACHE_PITCH + i * LANES);
            }
        }
        return;
    }
    vreal given[ELEMENTWISE_GROUP];
    load_group(last, g, given);
    if (g.vectors > 1 && likelihood.joint_prologue &&
        UNLESS_TRAINING(g, !tile->array[WEIGHT].data && !tile->array[LOSSES].data, true) &&
        likelihood.joint_prologue(given, prologue, likelihood.constants))
        return;
    EACH_VECTOR_OF(i, g) {
        prologue[i] = likelihood.prologue(given[i], likelihood.constants, g.mode == CAREFUL);
    }
}

FL_INLINE void evaluate_group(const elementwise_tile *tile, elementwise_likelihood likelihood,
                              vector_group g, const element_prologue *prologue,
                              element_terms *terms) {
    vreal target[ELEMENTWISE_GROUP], given[LAST_PARAMETER][ELEMENTWISE_GROUP];
    load_group(&tile->array[TARGET], g, target);
    EACH_IN_GROUP(p, LAST_PARAMETER) load_group(&tile->array[PARAMETER + p], g, given[p]);
    EACH_VECTOR_OF(i, g) {
        vreal others[LAST_PARAMETER];
        EACH_IN_GROUP(p, LAST_PARAMETER) others[p] = given[p][i];
        terms[i] = likelihood.formula(target[i], others, prologue[i].value, likelihood.constants,
                                      g.mode == CAREFUL);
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

FL_INLINE void run_group(const elementwise_tile *tile, elementwise_likelihood likelihood,
                         vector_group g, elementwise_tally *tally) {
    element_prologue prologue[ELEMENTWISE_GROUP];
    element_terms terms[ELEMENTWISE_GROUP];
    vreal weight[ELEMENTWISE_GROUP] = {0}, result[ELEMENTWISE_GROUP];
    prepare_group(tile, likelihood, g, prologue);
    evaluate_group(tile, likelihood, g, prologue, terms);
    const bool weighs = load_weight_group(tile, g, weight);
    if (weighs) {
        EACH_VECTOR_OF(i, g) {
            tally->refused |= (prologue[i].refused & v_nonzero(weight[i])) |
                              v_not_less(v_abs(weight[i]), v_splat(INFINITY));
            result[i] = v_times_unless_zero(weight[i], terms[i].loss);
        }
    } else {
        EACH_VECTOR_OF(i, g) {
            tally->refused |= prologue[i].refused;
            result[i] = terms[i].loss;
        }
    }
    deliver_group(&tile->array[LOSSES], UNLESS_TRAINING(g, tile->array[LOSSES].data, false),
                  UNLESS_TRAINING(g, tile->totals_loss, true), &tally->loss, g, result);
    /* The compiler moves the formula's work on the gradients down past this. */
    if (!UNLESS_TRAINING(g, tile->has_gradients, true)) return;
    const real factor = tile->gradient_factor;
    EACH_PARAMETER(p) {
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
FL_INLINE int64_t run_groups(const elementwise_tile *tile, elementwise_likelihood likelihood,
                             prologue_mode mode, tile_kind kind, int64_t at, int64_t end,
                             elementwise_tally *tally) {
    for (; at + UNIFORM_LENGTH <= end; at += UNIFORM_LENGTH)
        run_group(tile, likelihood, (vector_group){at, ELEMENTWISE_GROUP, LANES, mode, kind},
                  tally);
    return at;
}

FL_INLINE bool try_tile(const elementwise_tile *tile, elementwise_likelihood likelihood,
                        prologue_mode mode, fl_sum *sums) {
    elementwise_tally tally;
    tally.refused = v_first_lanes(0);
    tally.loss = WIDE_ZERO;
    EACH_PARAMETER(p) tally.gradient[p] = WIDE_ZERO;
    fl_sum found[FL_MAX_SUMS] = {{0}};
    for (int64_t at = 0; at < tile->length;) {
        int64_t end = fl_min(at + WIDE_SUM_CHUNK * LANES, tile->length);
        if (mode == QUICK && tile->kind == PACKED_TRAINING)
            at = run_groups(tile, likelihood, mode, PACKED_TRAINING, at, end, &tally);
        else if (mode != CAREFUL && tile->kind != ANY_TILE)
            at = run_groups(tile, likelihood, mode, PACKED_TILE, at, end, &tally);
        else if (mode != CAREFUL)
            at = run_groups(tile, likelihood, mode, ANY_TILE, at, end, &tally);
        for (; at < end; at += LANES)
            run_group(tile, likelihood,
                      (vector_group){at, 1, (int)fl_min(end - at, LANES), mode, ANY_TILE}, &tally);
        if (tile->totals_loss) wide_sum_settle(&tally.loss, &found[0]);
        EACH_PARAMETER(p) {
            if (tile->totals_gradient[p]) wide_sum_settle(&tally.gradient[p], &found[1 + p]);
        }
    }
    if (v_any(tally.refused)) return false;
    for (int k = 0; k < FL_MAX_SUMS; k++)
        if (k == 0 || tile->totals_gradient[k - 1]) fl_sum_add(&sums[k], fl_sum_value(found[k]));
    return true;
}

FL_INLINE void fill_cache(const elementwise_tile *tile, elementwise_likelihood likelihood) {
    const tile_array last = tile->array[PARAMETER + LAST_PARAMETER];
    const int64_t length = last.stride == 0 ? fl_min(tile->length, UNIFORM_LENGTH) : tile->length;
    prologue_cache *cache = tile->cache;
    vmask refused = v_first_lanes(0);
    for (int64_t at = 0; at < length; at += LANES) {
        int count = (int)fl_min(length - at, LANES);
        element_prologue prologue = likelihood.prologue(
            v_load_first((const real *)last.data + at, count), likelihood.constants, false);
        refused |= prologue.refused & v_first_lanes(count);
        EACH_IN_GROUP(k, PROLOGUE_VALUES) {
            v_store(cache->values + k * CACHE_PITCH + at, prologue.value[k]);
        }
    }
    cache->state = v_any(refused) ? CACHE_REFUSED : CACHE_FILLED;
}

FL_INLINE bool elementwise_loop(const elementwise_tile *tile, elementwise_likelihood likelihood,
                                fl_sum *sums) {
    if (tile->cache && tile->cache->state == CACHE_EMPTY) fill_cache(tile, likelihood);
    if (tile->cache && tile->cache->state == CACHE_FILLED)
        return try_tile(tile, likelihood, CACHED, sums);
    return try_tile(tile, likelihood, QUICK, sums) || try_tile(tile, likelihood, CAREFUL, sums);
}

#endif
