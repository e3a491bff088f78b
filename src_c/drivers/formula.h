/* A likelihood with one loss per element is a formula on vectors, which the drivers inline into
 * their loops. likelihoods/define.h turns one into its kernels and its description. */
#ifndef FL_DRIVERS_FORMULA_H
#define FL_DRIVERS_FORMULA_H

#include "fastlik.h"
#include "simd/simd.h"

#define MAX_PROLOGUE_VALUES 5

/* The flags are known to the compiler, so each loop keeps only the branches that it needs. */
typedef struct {
    /* A tile is first tried with this false. The formula may then assume ordinary values, and flag
     * any others, which makes the tile start again with this true. */
    bool careful;
    /* If false, any number that is finite when the loss is will do for the loss. */
    bool needs_loss;
    real option[FL_MAX_OPTIONS];
} formula_mode;

typedef struct {
    vreal value[MAX_PROLOGUE_VALUES];
    vmask refused; /* needs the careful form or, in that form, is outside the parameter's domain */
} element_prologue;

/* A field that is left out is 0. */
typedef struct {
    vreal loss, gradient[FL_MAX_PARAMETERS];
    vreal curvature[FL_MAX_PARAMETERS]; /* the diagonal of the Fisher information */
    vmask needs_care;
} element_terms;

typedef struct {
    /* The work on the last parameter alone, which is done only once where that is broadcast. */
    element_prologue (*prologue)(vreal last_parameter, formula_mode mode);
    int prologue_values; /* how many it gives */
    /* The rest, given the parameters before the last. */
    element_terms (*terms)(vreal target, const vreal *others, const vreal *prologue,
                           formula_mode mode);

    /* Optional: a quicker prologue for four vectors whose losses are only added up, so that a term
     * may move from one to another. It returns false to decline. */
    bool (*joint_prologue)(const vreal *last_parameter, element_prologue *results,
                           formula_mode mode);
    /* Optional, for boosters: what a record counts for in a mean, if not 1; and a floor. */
    vreal (*weight_in_mean)(vreal target, formula_mode mode);
    real least_curvature;

    /* Filled in from the description. */
    int parameters;
    fl_domain target;
    bool is_costly; /* so that loops for special layouts would gain little, and are not compiled */
} formula;

FL_INLINE formula_mode mode_with_options(const double *option) {
    formula_mode mode = {.needs_loss = true};
    EACH_IN_GROUP(k, FL_MAX_OPTIONS) mode.option[k] = (real)option[k];
    return mode;
}

FL_INLINE formula_mode with_care(formula_mode mode, bool careful) {
    mode.careful = careful;
    return mode;
}

/* NaN is in every domain but that of labels: it gives a NaN loss. */
FL_INLINE vmask outside_domain(fl_domain domain, vreal x) {
    const vmask negative = v_less(x, V_ZERO), zero = v_equal(x, V_ZERO);
    const vmask infinite = v_equal(x, v_splat(INFINITY));
    switch (domain) {
    case FL_ABOVE_ZERO: return negative | zero;
    case FL_FINITE_ABOVE_ZERO: return negative | zero | infinite;
    case FL_COUNT: return negative | infinite;
    case FL_PROBABILITY: return negative | v_less(v_splat(1), x);
    case FL_ZERO_OR_ONE: return v_nonzero(x) & v_not_equal(x, v_splat(1));
    default: return v_first_lanes(0);
    }
}

#endif
