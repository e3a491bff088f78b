/* The loop over one tile, which is inlined around each likelihood's formula. */
#ifndef FL_ELEMENTWISE_LOOP_H
#define FL_ELEMENTWISE_LOOP_H

#define EACH_PARAMETER(p) EACH_IN_GROUP(p, FL_MAX_PARAMETERS)

typedef enum { QUICK, CACHED, CAREFUL } prologue_mode;

typedef struct {
    wide_sum loss, gradient[FL_MAX_PARAMETERS];
    vmask refused;
} elementwise_tally;

/* Some vectors in a row: one with fewer than LANES lanes, or up to ELEMENTWISE_GROUP whole ones. */
typedef struct {
    int64_t at;
    int vectors, count;
} vector_group;

FL_INLINE void load_group(tile_array array, vector_group g, vreal *v) {
    const char *data = array.data + g.at * array.stride;
    if (g.vectors == 1)
        v[0] = v_load_by(array.access, data, g.count);
    else
        WITH_CONSTANT_ACCESS(array.access, access,
                             EACH_IN_GROUP(i, g.vectors) v[i] =
                                 v_load_whole(access, data, i * LANES));
}

FL_INLINE void store_group(tile_array array, vector_group g, const vreal *v) {
    char *data = array.data + g.at * array.stride;
    if (g.vectors == 1)
        v_store_by(array.access, data, v[0], g.count);
    else
        WITH_CONSTANT_ACCESS(array.access, access,
                             EACH_IN_GROUP(i, g.vectors)
                                 v_store_whole(access, data, i * LANES, v[i]));
}

FL_INLINE void evaluate_group(const elementwise_tile *tile, elementwise_likelihood likelihood,
                              prologue_mode mode, vector_group g, element_terms *terms,
                              vmask *refused) {
    vreal target[ELEMENTWISE_GROUP], given[FL_MAX_PARAMETERS][ELEMENTWISE_GROUP];
    load_group(tile->target, g, target);
    EACH_PARAMETER(p) {
        if (p != LAST_PARAMETER || mode != CACHED) load_group(tile->parameter[p], g, given[p]);
    }
    const real *cached = NULL;
    if (mode == CACHED)
        cached = tile->cache->values + (tile->parameter[LAST_PARAMETER].stride ? g.at : 0);
    EACH_IN_GROUP(i, g.vectors) {
        element_prologue prologue = {.refused = v_first_lanes(0)};
        if (mode == CACHED) EACH_IN_GROUP(k, PROLOGUE_VALUES)
        prologue.value[k] = v_load(cached + k * CACHE_PITCH + i * LANES);
        else prologue =
            likelihood.prologue(given[LAST_PARAMETER][i], likelihood.constants, mode == CAREFUL);
        vreal others[FL_MAX_PARAMETERS];
        EACH_IN_GROUP(p, LAST_PARAMETER) others[p] = given[p][i];
        terms[i] = likelihood.formula(target[i], others, prologue.value, likelihood.constants,
                                      mode == CAREFUL);
        refused[i] = prologue.refused;
    }
}

FL_INLINE void weigh_group(const elementwise_tile *tile, vector_group g, element_terms *terms,
                           vmask *refused) {
    if (__builtin_expect(!tile->weight.data && g.count == LANES, 1)) {
        EACH_IN_GROUP(i, g.vectors) EACH_PARAMETER(p) terms[i].gradient[p] *= tile->gradient_factor;
        return;
    }
    vreal weight[ELEMENTWISE_GROUP];
    if (tile->weight.data)
        load_group(tile->weight, g, weight);
    else
        EACH_IN_GROUP(i, g.vectors) weight[i] = v_fill_rest(v_splat(1), g.count, V_ZERO);
    EACH_IN_GROUP(i, g.vectors) {
        vmask live = v_nonzero(weight[i]);
        vreal factor = weight[i] * tile->gradient_factor;
        refused[i] &= live;
        terms[i].loss = v_keep(live, weight[i] * terms[i].loss);
        EACH_PARAMETER(p) terms[i].gradient[p] = v_keep(live, factor * terms[i].gradient[p]);
    }
}

FL_INLINE void deliver_group(tile_array array, bool totals, wide_sum *sum, vector_group g,
                             const vreal *v) {
    if (array.data) store_group(array, g, v);
    if (totals) EACH_IN_GROUP(i, g.vectors) wide_sum_add(sum, v[i]);
}

FL_INLINE void run_group(const elementwise_tile *tile, elementwise_likelihood likelihood,
                         prologue_mode mode, vector_group g, elementwise_tally *tally) {
    element_terms terms[ELEMENTWISE_GROUP];
    vmask refused[ELEMENTWISE_GROUP];
    evaluate_group(tile, likelihood, mode, g, terms, refused);
    weigh_group(tile, g, terms, refused);
    vreal result[ELEMENTWISE_GROUP];
    EACH_IN_GROUP(i, g.vectors) {
        tally->refused |= refused[i];
        result[i] = terms[i].loss;
    }
    deliver_group(tile->losses, tile->totals_loss, &tally->loss, g, result);
    EACH_PARAMETER(p) {
        EACH_IN_GROUP(i, g.vectors) result[i] = terms[i].gradient[p];
        deliver_group(tile->gradient[p], tile->totals_gradient[p], &tally->gradient[p], g, result);
    }
}

FL_INLINE bool is_plain(tile_array array) {
    return array.access == PACKED && array.stride == sizeof(real);
}

/* Whether the tile is of the commonest kind, for which a loop without any branch is worth having:
 * dense, unweighted, with a total loss and all gradients. If so, `plain` is the same tile, with all
 * that made constant. */
FL_INLINE bool as_plain(const elementwise_tile *tile, elementwise_tile *plain) {
    bool is =
        is_plain(tile->target) && !tile->weight.data && !tile->losses.data && tile->totals_loss;
    *plain = (elementwise_tile){.target = {tile->target.data, PACKED, sizeof(real)},
                                .totals_loss = true,
                                .gradient_factor = tile->gradient_factor};
    EACH_PARAMETER(p) {
        is = is && is_plain(tile->parameter[p]) && tile->gradient[p].data &&
             is_plain(tile->gradient[p]);
        plain->parameter[p] = (tile_array){tile->parameter[p].data, PACKED, sizeof(real)};
        plain->gradient[p] = (tile_array){tile->gradient[p].data, PACKED, sizeof(real)};
    }
    return is;
}

/* The tile comes by value, so that the compiler knows that no store changes it. */
FL_INLINE bool try_tile(const elementwise_tile tile, elementwise_likelihood likelihood,
                        prologue_mode mode, fl_sum *sums) {
    elementwise_tally tally = {0};
    fl_sum found[FL_MAX_SUMS] = {{0}};
    for (int64_t at = 0; at < tile.length;) {
        int64_t end = fl_min(at + WIDE_SUM_CHUNK * LANES, tile.length);
        elementwise_tile plain;
        if (mode == QUICK && as_plain(&tile, &plain))
            for (; at + UNIFORM_LENGTH <= end; at += UNIFORM_LENGTH)
                run_group(&plain, likelihood, mode, (vector_group){at, ELEMENTWISE_GROUP, LANES},
                          &tally);
        for (; mode != CAREFUL && at + UNIFORM_LENGTH <= end; at += UNIFORM_LENGTH)
            run_group(&tile, likelihood, mode, (vector_group){at, ELEMENTWISE_GROUP, LANES},
                      &tally);
        for (; at < end; at += LANES)
            run_group(&tile, likelihood, mode, (vector_group){at, 1, (int)fl_min(end - at, LANES)},
                      &tally);
        if (tile.totals_loss) wide_sum_settle(&tally.loss, &found[0]);
        EACH_PARAMETER(p) {
            if (tile.totals_gradient[p]) wide_sum_settle(&tally.gradient[p], &found[1 + p]);
        }
    }
    if (v_any(tally.refused)) return false;
    for (int k = 0; k < FL_MAX_SUMS; k++)
        if (k == 0 || tile.totals_gradient[k - 1]) fl_sum_add(&sums[k], fl_sum_value(found[k]));
    return true;
}

FL_INLINE void fill_cache(const elementwise_tile *tile, elementwise_likelihood likelihood) {
    const tile_array last = tile->parameter[LAST_PARAMETER];
    const int64_t length = last.stride == 0 ? fl_min(tile->length, UNIFORM_LENGTH) : tile->length;
    prologue_cache *cache = tile->cache;
    vmask refused = v_first_lanes(0);
    for (int64_t at = 0; at < length; at += LANES) {
        int count = (int)fl_min(length - at, LANES);
        element_prologue prologue = likelihood.prologue(
            v_load_first((const real *)last.data + at, count), likelihood.constants, false);
        refused |= prologue.refused & v_first_lanes(count);
        EACH_IN_GROUP(k, PROLOGUE_VALUES)
        v_store(cache->values + k * CACHE_PITCH + at, prologue.value[k]);
    }
    cache->state = v_any(refused) ? CACHE_REFUSED : CACHE_FILLED;
}

FL_INLINE bool elementwise_loop(const elementwise_tile *tile, elementwise_likelihood likelihood,
                                fl_sum *sums) {
    if (tile->cache && tile->cache->state == CACHE_EMPTY) fill_cache(tile, likelihood);
    if (tile->cache && tile->cache->state == CACHE_FILLED)
        return try_tile(*tile, likelihood, CACHED, sums);
    return try_tile(*tile, likelihood, QUICK, sums) || try_tile(*tile, likelihood, CAREFUL, sums);
}

#endif
