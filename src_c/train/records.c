/* Passes over the caller's records that involve no network. */
#include "arrays/grid.h"
#include "runtime/dispatch.h"
#include "runtime/parallel.h"
#include "train/features.h"

FL_DEFINE_DISPATCH(fl_feature_kernels, feature_kernels)

#define GROUP 16 /* columns: whole vectors */
#define NANOSECONDS_PER_VALUE 0.3

bool fl_scale_records(const fl_scaling *scaling, const fl_records *records, double *result) {
    return feature_kernels(FL_FLOAT64)
        ->load(scaling, records, 0, records->count, result, scaling->width);
}

/* Threads split the columns, so each is summed in the order of its records. */
typedef struct {
    const fl_records *records;
    const double *weight;
    double *table;
    int64_t columns, groups, parts;
} statistics_job;

static void add_part(void *context, int64_t part) {
    const statistics_job *job = context;
    int64_t begin = GROUP * fl_part_start(job->groups, job->parts, part);
    int64_t end = GROUP * fl_part_start(job->groups, job->parts, part + 1);
    feature_kernels(FL_FLOAT64)
        ->add_statistics(job->records, begin, fl_min(end, job->columns), job->weight, job->table,
                         job->columns);
}

void fl_add_statistics(const fl_records *records, const double *weight, double *table,
                       int64_t columns) {
    const int64_t groups = fl_ceil_div(columns, GROUP);
    statistics_job job = {records, weight, table,
                          columns, groups, fl_min(groups, fl_thread_limit())};
    fl_parallel_for(job.parts, NANOSECONDS_PER_VALUE * (double)(records->count * columns), add_part,
                    &job);
}
