/* The passes over a block's elements. In them x is a logit, m its record's largest, t the target
 * and w the class weight. */
#ifndef FL_CATEGORICAL_PASSES_H
#define FL_CATEGORICAL_PASSES_H

#include "kernels/categorical/block.h"
#include "simd/accumulate.h"
#include "simd/exp.h"

typedef real record_values[MAX_RECORDS];

/* What the passes find for each record. */
enum {
    MAX,  /* m; no less than -REAL_MAX, so that a masked class has x - m = -inf */
    REST, /* sum of exp(x - m), less one largest term: this keeps a small loss's digits */
    LABEL_LOGIT,
    MASS,          /* sum of t */
    WEIGHTED_MASS, /* sum of w t */
    TARGET_GAP,    /* sum of w t (m - x) */
    UNIFORM_GAP,   /* sum of w (m - x) / K */
    BAD_ENTRIES,   /* not 0 if some t is negative or infinite */
    SUM_COUNT,
};

typedef struct {
    FL_ALIGNED record_values of[SUM_COUNT];
    FL_ALIGNED strip_vectors spare[SUM_COUNT - MASS];
} record_sums;

#define EACH_STRIP(s, b) for (int s = 0; s < (b).strip_count; s++)
/* The sums of a skipped record are left as they were, and nothing depends on them. */
#define EACH_COUNTED_STRIP(s, b)                                                                   \
    EACH_STRIP(s, b) if (!(b).record_weight || (b).record_weight[s] != 0)
#define STRIP(strips, s) ((strips).data + (s) * (strips).pitch)

FL_NOINLINE void find_max(const block *b, record_sums *sums) {
    const int64_t length = b->strip_length;
    real *found = collecting_point(b, sums->of[MAX], sums->spare[0]);
    EACH_COUNTED_STRIP(s, *b) {
        const real *x = STRIP(b->logits, s);
        vreal max = v_splat(-REAL_MAX);
        if (length < LANES) {
            max = v_max(v_fill_rest(v_load_partial(x, (int)length), (int)length, max), max);
        } else {
            /* Overlap is harmless here, so only the two ends are loaded unaligned. */
            const real *last = x + length - LANES;
            max = v_max(v_max(v_load(x), v_load(last)), max);
            x += LANES - (uintptr_t)x / sizeof(real) % LANES;
            for (; last - x > 3 * LANES; x += 4 * LANES) {
                vreal first = v_max(v_load(x), v_load(x + LANES));
                vreal second = v_max(v_load(x + 2 * LANES), v_load(x + 3 * LANES));
                max = v_max(v_max(first, second), max);
            }
            for (; x < last; x += LANES) max = v_max(v_load(x), max);
        }
        v_store(found + s * LANES, max);
    }
    collect(b, sums->of[MAX], sums->spare[0], FOLD_MAX);
}

typedef struct {
    const real *logits;
    real *kept;
    vreal max, others; /* `others` counts the terms in `below` */
    lane_sum below;
    prefetcher next_logits, next_out;
} exp_walk;

/* The next `vectors` vectors of a strip, the last of which has `count` lanes. */
FL_INLINE void exponentiate_group(exp_walk *walk, int vectors, int count, bool keeps) {
    vreal x[GROUP], e[GROUP];
    EACH_IN_GROUP(i, vectors) {
        int lanes = i + 1 < vectors ? LANES : count;
        x[i] =
            v_fill_rest(v_load_first(walk->logits + i * LANES, lanes), lanes, v_splat(-INFINITY));
    }
    EACH_IN_GROUP(i, vectors) {
        vmask is_below = v_not_equal(x[i], walk->max);
        e[i] = v_exp_nonpositive(x[i] - walk->max);
        walk->below.recent = v_add_where(is_below, walk->below.recent, e[i]);
        walk->others = v_add_where(is_below, walk->others, v_splat(1));
        prefetch_next_vector(&walk->next_logits);
        if (keeps) prefetch_next_vector(&walk->next_out);
    }
    walk->logits += vectors * LANES;
    if (!keeps) return;
    EACH_IN_GROUP(i, vectors)
    v_store_first(walk->kept + i * LANES, e[i], i + 1 < vectors ? LANES : count);
    walk->kept += vectors * LANES;
}

#define LAST_GROUP_CASE(vectors)                                                                   \
    case vectors:                                                                                  \
        if (vectors <= GROUP) exponentiate_group(&walk, vectors, last_count, exps);                \
        break

FL_INLINE void exponentiate(const block *b, const real *max, const strips *exps,
                            record_sums *sums) {
    const int64_t vectors = round_up_to_lanes(b->strip_length) / LANES,
                  groups = (vectors - 1) / GROUP;
    const int last_count = (int)(b->strip_length - (vectors - 1) * LANES);
    FL_ALIGNED record_values ties;
    real *below_found = collecting_point(b, sums->of[REST], sums->spare[0]);
    real *ties_found = collecting_point(b, ties, sums->spare[1]);
    exp_walk walk = {.next_logits = start_prefetch(b, LOGITS), .next_out = start_prefetch(b, OUT)};
    EACH_COUNTED_STRIP(s, *b) {
        walk.logits = STRIP(b->logits, s);
        walk.kept = exps ? STRIP(*exps, s) : NULL;
        walk.max = spread(b, max, s);
        walk.others = V_ZERO;
        walk.below = (lane_sum){0};
        prefetch_strip(&walk.next_logits, s);
        prefetch_strip(&walk.next_out, s);
        for (int64_t group = 1; group <= groups; group++) {
            exponentiate_group(&walk, GROUP, LANES, exps);
            if (group % (LANE_SUM_CHUNK / GROUP) == 0) lane_sum_settle(&walk.below);
        }
        switch (vectors - groups * GROUP) {
            LAST_GROUP_CASE(1);
            LAST_GROUP_CASE(2);
            LAST_GROUP_CASE(3);
            LAST_GROUP_CASE(4);
            LAST_GROUP_CASE(5);
            LAST_GROUP_CASE(6);
            LAST_GROUP_CASE(7);
            LAST_GROUP_CASE(8);
        }
        v_store(below_found + s * LANES, lane_sum_value(walk.below));
        v_store(ties_found + s * LANES, (real)vectors - walk.others);
    }
    collect(b, sums->of[REST], sums->spare[0], FOLD_SUM);
    collect(b, ties, sums->spare[1], FOLD_SUM);
    for (int r = 0; r < b->records; r += LANES)
        v_store(sums->of[REST] + r, v_load(sums->of[REST] + r) + (v_load(ties + r) - 1));
}

FL_NOINLINE void sum_exps(const block *b, record_sums *sums) {
    exponentiate(b, sums->of[MAX], NULL, sums);
}

FL_NOINLINE void sum_and_keep_exps(const block *b, const real *max, strips exps,
                                   record_sums *sums) {
    exponentiate(b, max, &exps, sums);
}

FL_NOINLINE void sum_target_rows(const block *b, record_sums *sums) {
    const int64_t length = b->strip_length;
    static const int kinds[] = {MASS, WEIGHTED_MASS, TARGET_GAP, BAD_ENTRIES};
    prefetcher next_rows = start_prefetch(b, ROWS);
    EACH_COUNTED_STRIP(s, *b) {
        const real *logits = STRIP(b->logits, s), *row = STRIP(b->rows, s);
        vreal m = spread(b, sums->of[MAX], s);
        lane_sum mass = {0}, weighted = {0}, gap = {0};
        vmask bad = v_first_lanes(0);
        prefetch_strip(&next_rows, s);
        EACH_VECTOR_IN_CHUNKS(
            at, count, length, LANE_SUM_CHUNK,
            (lane_sum_settle(&mass), lane_sum_settle(&weighted), lane_sum_settle(&gap)), {
                prefetch_next_vector(&next_rows);
                vreal t = v_load_first(row + at, count), wt = class_weights_at(b, at, count) * t;
                bad |= v_less(t, V_ZERO) | v_equal(t, v_splat(INFINITY));
                mass.recent += t;
                weighted.recent += wt;
                gap.recent += v_times_unless_zero(wt, m - v_load_first(logits + at, count));
            });
        const vreal found[] = {lane_sum_value(mass), lane_sum_value(weighted), lane_sum_value(gap),
                               v_keep(bad, v_splat(1))};
        FL_UNROLL
        for (int i = 0; i < 4; i++)
            v_store(collecting_point(b, sums->of[kinds[i]], sums->spare[i]) + s * LANES, found[i]);
    }
    for (int i = 0; i < 4; i++) collect(b, sums->of[kinds[i]], sums->spare[i], FOLD_SUM);
}

FL_NOINLINE void sum_uniform_gaps(const block *b, record_sums *sums) {
    const int64_t length = b->strip_length;
    /* Applied to each term: logits masked by -REAL_MAX would overflow a plain sum. */
    const real share = 1 / (real)b->plan->classes.elements;
    real *found = collecting_point(b, sums->of[UNIFORM_GAP], sums->spare[0]);
    EACH_COUNTED_STRIP(s, *b) {
        const real *logits = STRIP(b->logits, s);
        vreal m = spread(b, sums->of[MAX], s);
        lane_sum gap = {0};
        EACH_VECTOR_IN_CHUNKS(at, count, length, LANE_SUM_CHUNK, lane_sum_settle(&gap), {
            vreal w = class_weights_at(b, at, count);
            gap.recent += v_keep(v_nonzero(w), w * share * (m - v_load_first(logits + at, count)));
        });
        v_store(found + s * LANES, lane_sum_value(gap));
    }
    collect(b, sums->of[UNIFORM_GAP], sums->spare[0], FOLD_SUM);
}

/* What the last pass needs for each record. With S = 1 + REST, q the smoothed target and
 * A = sum of w q, a class's gradient is scale (A exp(x - m) / S - w q). */
typedef struct {
    FL_ALIGNED record_values scale; /* 0 for a skipped record */
    record_values total;            /* A */
    record_values share;            /* A / S */
    record_values others_share;     /* A REST / S */
    record_values uniform;          /* the part of each q that smoothing adds */
    /* The label's gradient is label_keeps times what the pass left there, plus label_adds. */
    record_values label_keeps, label_adds;
    record_values log_sum; /* log S */
} record_factors;

typedef enum { ONE_HOT, SMOOTHED, GIVEN_ROWS } target_form;

/* `rebase`, if given, takes the exps from their segment's maximum to the record's. A label's own
 * element is not right yet after this. */
FL_INLINE void write_gradient_for(target_form form, const block *b, strips exps, const real *rebase,
                                  const record_factors *f, strips out) {
    const int64_t length = b->strip_length;
    const real unsmoothed = form == GIVEN_ROWS ? (real)(1 - b->plan->loss->label_smoothing) : 1;
    EACH_STRIP(s, *b) {
        const real *kept = STRIP(exps, s), *row = form == GIVEN_ROWS ? STRIP(b->rows, s) : NULL;
        real *gradient = STRIP(out, s);
        vreal to_record = rebase ? spread(b, rebase, s) : v_splat(1);
        vreal scale = spread(b, f->scale, s), share = spread(b, f->share, s) * to_record;
        vreal uniform = form == ONE_HOT ? V_ZERO : spread(b, f->uniform, s);
        vreal total = form == GIVEN_ROWS ? spread(b, f->total, s) : V_ZERO;
        vreal others_share = form == GIVEN_ROWS ? spread(b, f->others_share, s) : V_ZERO;
        vmask has_majority = v_equal(to_record, v_splat(1)) & v_less(others_share, share);
        vmask live = v_nonzero(scale);
        EACH_VECTOR(at, count, length, {
            vreal e = v_load_first(kept + at, count), g;
            if (form == ONE_HOT) {
                g = e * (share * scale);
            } else if (form == SMOOTHED) {
                g = (e * share - class_weights_at(b, at, count) * uniform) * scale;
            } else {
                vreal wq = class_weights_at(b, at, count) *
                           (unsmoothed * v_load_first(row + at, count) + uniform);
                /* A p above 1/2 is taken as 1 - REST / S, which gives a one-hot row its label's
                 * accuracy. */
                vmask largest = has_majority & v_equal(e, v_splat(1));
                g = v_select(largest, (total - wq) - others_share, e * share - wq) * scale;
            }
            v_store_first(gradient + at, v_keep(live, g), count);
        });
    }
}

FL_NOINLINE void write_gradient(const block *b, strips exps, const real *rebase,
                                const record_factors *f, strips out) {
    const fl_cross_entropy_problem *loss = b->plan->loss;
    if (loss && loss->target_is_rows)
        write_gradient_for(GIVEN_ROWS, b, exps, rebase, f, out);
    else if (loss && loss->label_smoothing != 0)
        write_gradient_for(SMOOTHED, b, exps, rebase, f, out);
    else
        write_gradient_for(ONE_HOT, b, exps, rebase, f, out);
}

FL_NOINLINE void write_log_softmax(const block *b, const real *max, const record_factors *f,
                                   strips out) {
    const int64_t length = b->strip_length;
    EACH_STRIP(s, *b) {
        const real *logits = STRIP(b->logits, s);
        real *result = STRIP(out, s);
        vreal m = spread(b, max, s), log_sum = spread(b, f->log_sum, s);
        EACH_VECTOR(
            at, count, length,
            v_store_first(result + at, (v_load_first(logits + at, count) - m) - log_sum, count));
    }
}

#endif
