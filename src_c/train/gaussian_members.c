/* An equal mixture of Gaussians. Lanes run across records, a target at a time. */
#include <stdatomic.h>
#include <stdlib.h>

#include "runtime/system.h"
#include "simd/exp.h"
#include "train/answer_kernels.h"
#include "train/losses.h"

#if FL_REAL_BITS == 64

#define HALF_LOG_TWO_PI 0.9189385332046728
#define REBOUND 3.0
#define TILE_RECORDS 64
#define MAX_QUANTILE_STEPS 200
#define NEWTON_REACH 1e-9 /* a relative error which one more step squares */

/* Up to LANES consecutive records. Spare lanes repeat the first. */
typedef struct {
    const fl_gaussians *of;
    int64_t first, width;
    int count;
} group;

FL_INLINE group group_at(const fl_gaussians *g, int64_t first, int count) {
    return (group){g, first, g->targets * (1 + g->has_log_sigmas), count};
}

typedef float vfloat __attribute__((vector_size(LANES * sizeof(float))));
#define LANE_OF(lane, type) ((const type *)matrix)[at + (lane < r.count ? lane : 0) * width]

/* The group's part of a column of a matrix. */
FL_INLINE vreal gather(group r, const void *matrix, fl_dtype dtype, int64_t width, int64_t at) {
    at += r.first * width;
    if (dtype == FL_FLOAT64) return (vreal){EACH_LANE(LANE_OF, double)};
    return __builtin_convertvector((vfloat){EACH_LANE(LANE_OF, float)}, vreal);
}

FL_INLINE void scatter(group r, void *matrix, fl_dtype dtype, int64_t width, int64_t at,
                       vreal column) {
    at += r.first * width;
    for (int i = 0; i < r.count; i++, at += width) {
        if (dtype == FL_FLOAT32)
            ((float *)matrix)[at] = (float)column[i];
        else
            ((double *)matrix)[at] = column[i];
    }
}

FL_INLINE int64_t output_at(group r, int64_t member, int64_t column) {
    return member * r.of->records * r.width + column;
}

FL_INLINE vreal output(group r, int64_t member, int64_t column) {
    return gather(r, r.of->outputs, r.of->dtype, r.width, output_at(r, member, column));
}

/* An output far below any on the data shows that the record is far from the data, where the mean
 * is not to be trusted. So log sigma does not rest on its lower bound, but rises from it again. */
FL_INLINE vreal unshifted_log_sigma(group r, int64_t member, int64_t target) {
    if (!r.of->has_log_sigmas) return V_ZERO;
    const int64_t at = member * r.of->targets + target;
    const vreal low = v_splat(r.of->low[at]);
    const vreal given = v_max(v_splat(FL_MIN_LOG_SCALE), output(r, member, r.of->targets + target));
    return v_min(v_splat(r.of->high[at]), v_max(low + REBOUND * (low - given), given));
}

/* Its derivative, given its value. */
FL_INLINE vreal log_sigma_slope(group r, int64_t member, int64_t target, vreal unshifted) {
    const vreal given = output(r, member, r.of->targets + target);
    const vreal high = v_splat(r.of->high[member * r.of->targets + target]);
    return v_keep(v_less(v_splat(FL_MIN_LOG_SCALE), given) & v_less(unshifted, high),
                  v_select(v_less(given, unshifted), v_splat(-REBOUND), v_splat(1)));
}

FL_INLINE real shift(group r, int64_t member, int64_t target) {
    return r.of->shift[member * r.of->targets + target];
}

/* ---- Summaries ---- */

typedef struct {
    vreal mean, sigma, precision; /* the last is 1 / sigma */
} gaussian;

/* P(Z < z) over the density at z, for z <= 0, is t q(2 t - 1) with t = 5 / (5 - z). q is
 * mpmath.chebyfit's for z down to -40, where the density is 0, and is within 4e-16. */
FL_INLINE vreal normal_cdf(vreal z, vreal density) {
    static const real q[] = {
        6.519227047038337e-09,   -2.4180432765180227e-08, -3.0567335711116237e-08,
        2.0936522675808035e-07,  1.8159572155458654e-07,  -1.385704819806671e-06,
        -2.0046571096957836e-06, 8.363078707761743e-06,   2.4950971486173692e-05,
        -2.976713848916565e-05,  -0.00027317274691624366, -0.0003999922161687407,
        0.0015006566922097116,   0.010425100455295587,    0.03465094680766974,
        0.08272894314843288,     0.15718221510965047,     0.24830941231472448,
        0.3335733190377885,      0.38561620943063174};
    const vreal t = 5 / (5 + v_abs(z)), tail = density * t * V_POLYNOMIAL(2 * t - 1, q);
    return v_select(v_less(V_ZERO, z), 1 - tail, tail);
}

FL_INLINE vreal normal_density(vreal z) {
    return v_exp_nonpositive(-0.5 * z * z - HALF_LOG_TWO_PI);
}

/* The quantile lies between the members' own. Newton's method finds it, with bisection wherever a
 * step would leave that bracket. An upper quantile is found in the mirror, where its share is small
 * and keeps its digits. A lane stops once it has settled, so it does not depend on the others. */
static vreal quantile(const gaussian *each, int64_t members, real z, real tail) {
    const real side = z > 0 ? -1 : 1, goal = tail * (real)members;
    vreal low = v_splat(INFINITY), high = -low, point = V_ZERO;
    for (int64_t m = 0; m < members; m++) {
        const vreal own = side * (each[m].mean + z * each[m].sigma);
        low = v_min(low, own), high = v_max(high, own), point += own;
    }
    point /= (real)members;
    vmask is_open = v_less(low, high);
    for (int step = 0; step < MAX_QUANTILE_STEPS && v_any(is_open); step++) {
        vreal excess = v_splat(-goal), slope = V_ZERO;
        for (int64_t m = 0; m < members; m++) {
            const vreal at = (point - side * each[m].mean) * each[m].precision;
            const vreal density = normal_density(at);
            excess += normal_cdf(at, density), slope += density * each[m].precision;
        }
        const vmask is_below = v_less(excess, V_ZERO);
        low = v_select(is_below, point, low), high = v_select(is_below, high, point);
        const vreal newton = point - excess / slope;
        const vmask is_far =
            v_less(v_splat(NEWTON_REACH * goal), v_abs(excess)) & v_not_equal(newton, point);
        const vreal next = v_select(v_less(low, newton) & v_less(newton, high), newton,
                                    v_select(is_far, (low + high) / 2, point));
        point = v_select(is_open, next, point);
        is_open &= is_far & v_less(low, next) & v_less(next, high);
    }
    return side * point;
}

/* The root mean square of both kinds of spread, as a multiple of `unit`. */
FL_INLINE vreal deviation_in(real unit, const gaussian *each, int64_t members, vreal mean) {
    vreal squares = V_ZERO;
    for (int64_t m = 0; m < members; m++) {
        const vreal within = each[m].sigma * (1 / unit),
                    between = (each[m].mean - mean) * (1 / unit);
        squares += within * within + between * between;
    }
    return unit * v_sqrt(squares * (1 / (real)members));
}

FL_INLINE vreal deviation(const gaussian *each, int64_t members, vreal mean) {
    const vreal plain = deviation_in(1, each, members, mean);
    const vmask overflows = v_equal(plain, v_splat(INFINITY));
    if (!v_any(overflows)) return plain;
    return v_select(overflows, deviation_in(0x1p600, each, members, mean), plain);
}

typedef struct {
    const fl_gaussians *gaussians;
    fl_mixture_summary summary;
    double z, tail;
    double *result;
    atomic_bool lacks_memory;
} summary_job;

FL_INLINE void read_members(const summary_job *job, group r, int64_t target, gaussian *each) {
    const bool needs_sigma =
        job->summary == FL_MIXTURE_SIGMA || job->summary == FL_MIXTURE_QUANTILE;
    for (int64_t m = 0; m < r.of->members; m++) {
        each[m].mean = output(r, m, target);
        each[m].sigma =
            needs_sigma ? v_exp(unshifted_log_sigma(r, m, target) + shift(r, m, target)) : V_ZERO;
    }
}

FL_INLINE vreal mix_members(const summary_job *job, group r, int64_t target, gaussian *each) {
    const int64_t members = r.of->members;
    const real centre = r.of->centre[target], scale = r.of->scale[target];
    vreal mean = each->mean;
    for (int64_t m = 1; m < members; m++) mean += each[m].mean;
    mean *= 1 / (real)members;
    if (job->summary == FL_MIXTURE_MEAN) return mean * scale + centre;
    if (job->summary != FL_MIXTURE_QUANTILE)
        return scale * (members == 1 ? each->sigma : deviation(each, members, mean));
    if (members == 1) return (mean + job->z * each->sigma) * scale + centre;
    for (int64_t m = 0; m < members; m++) each[m].precision = 1 / each[m].sigma;
    return quantile(each, members, job->z, job->tail) * scale + centre;
}

/* Reading and mixing are each a long chain, so they take turns over a tile of records. */
static void summarize_span(void *context, int64_t begin, int64_t end) {
    summary_job *job = context;
    const fl_gaussians g = *job->gaussians;
    const int64_t vectors = fl_ceil_div(fl_min(TILE_RECORDS, end - begin), LANES);
    gaussian *tile = fl_allocate_pages(vectors * g.members * (int64_t)sizeof(gaussian));
    if (!tile) job->lacks_memory = true;
    for (int64_t first = begin; tile && first < end; first += TILE_RECORDS) {
        const int64_t records = fl_min(TILE_RECORDS, end - first);
        for (int64_t j = 0; j < g.targets; j++) {
            EACH_VECTOR(at, count, records,
                        read_members(job, group_at(&g, first + at, count), j,
                                     tile + at / LANES * g.members));
            EACH_VECTOR(at, count, records, {
                const group r = group_at(&g, first + at, count);
                scatter(r, job->result, FL_FLOAT64, g.targets, j,
                        mix_members(job, r, j, tile + at / LANES * g.members));
            });
        }
    }
    free(tile);
}

static bool summarize(const fl_gaussians *g, fl_mixture_summary summary, double z, double *result) {
    summary_job job = {g, summary, z, erfc(fabs(z) / sqrt(2)) / 2, result, false};
    const bool searches = summary == FL_MIXTURE_QUANTILE && g->members > 1;
    for_spans(g->records, (searches ? 5 : 1) * (double)(g->members * g->targets), summarize_span,
              &job);
    return !job.lacks_memory;
}

/* ---- Scores ---- */

typedef struct {
    const fl_gaussians *gaussians;
    const double *target;
    double constant;
    double *log_likelihoods;
    void *d_outputs;
} score_job;

FL_INLINE vreal score_member(const score_job *job, group r, int64_t m) {
    const fl_gaussians *g = r.of;
    vreal loss = v_splat(job->constant);
    for (int64_t j = 0; j < g->targets; j++) {
        const vreal unshifted = unshifted_log_sigma(r, m, j);
        const vreal log_sigma = unshifted + shift(r, m, j), precision = v_exp(-log_sigma);
        const vreal target = gather(r, job->target, FL_FLOAT64, g->targets, j);
        const vreal z = (output(r, m, j) - target) * precision;
        loss += 0.5 * z * z + log_sigma;
        if (!job->d_outputs) continue;
        scatter(r, job->d_outputs, g->dtype, r.width, output_at(r, m, j), z * precision);
        if (g->has_log_sigmas)
            scatter(r, job->d_outputs, g->dtype, r.width, output_at(r, m, g->targets + j),
                    v_times_unless_zero(log_sigma_slope(r, m, j, unshifted), 1 - z * z));
    }
    return -loss;
}

static void score_span(void *context, int64_t begin, int64_t end) {
    const score_job job = *(const score_job *)context;
    const fl_gaussians g = *job.gaussians;
    EACH_VECTOR(at, count, end - begin, {
        const group r = group_at(&g, begin + at, count);
        for (int64_t m = 0; m < g.members; m++)
            v_store_first(job.log_likelihoods + m * g.records + r.first, score_member(&job, r, m),
                          count);
    });
}

static void score(const fl_gaussians *g, const double *target, double *log_likelihoods,
                  void *d_outputs) {
    score_job job = {g, target, 0, log_likelihoods, d_outputs};
    for (int64_t j = 0; j < g->targets; j++) job.constant += HALF_LOG_TWO_PI + log(g->scale[j]);
    for_spans(g->records, 1.5 * (double)(g->members * g->targets), score_span, &job);
}

const fl_mixture_kernels FL_VARIANT(mixture_kernels) = {summarize, score};

#else
const fl_mixture_kernels FL_VARIANT(mixture_kernels) = {NULL, NULL};
#endif
