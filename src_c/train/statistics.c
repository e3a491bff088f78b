/* Column statistics. Threads split the columns, so each is summed in the order of its records. */
#include "runtime/dispatch.h"
#include "runtime/parallel.h"
#include "train/kernels/features.h"

FL_DEFINE_DISPATCH(fl_feature_kernels, feature_kernels)

#define GROUP 16 /* columns: whole vectors */
#define NANOSECONDS_PER_VALUE 0.3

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
        ->add_statistics(job->records, begin, end < job->columns ? end : job->columns, job->weight,
                         job->table, job->columns);
}

void fl_add_statistics(const fl_records *records, const double *weight, double *table,
                       int64_t columns) {
    const int64_t groups = (columns + GROUP - 1) / GROUP, threads = fl_thread_limit();
    statistics_job job = {records, weight, table,
                          columns, groups, groups < threads ? groups : threads};
    fl_parallel_for(job.parts, NANOSECONDS_PER_VALUE * (double)(records->count * columns), add_part,
                    &job);
}
