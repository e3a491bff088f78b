/* boosting.h's functions, each forwarded to the copy for the instruction set and computing type. */
#include "boosting/tables.h"
#include "runtime/dispatch.h"

FL_DEFINE_DISPATCH(fl_boosting_classes_table, fl_boosting_binary)
FL_DEFINE_DISPATCH(fl_boosting_classes_table, fl_boosting_multiclass)
FL_DEFINE_DISPATCH(fl_boosting_gaussian_table, fl_boosting_gaussian)

fl_status fl_boost_cross_entropy(const fl_boosting_round *round, const fl_boosting_classes *classes,
                                 double *loss) {
    if (round->outputs == 1)
        return fl_boosting_binary(round->computing_type)->run(round, classes, loss);
    return fl_boosting_multiclass(round->computing_type)->run(round, classes, loss);
}

fl_status fl_boost_gaussian_nll(const fl_boosting_round *round, double offset, double unit,
                                double *loss) {
    return fl_boosting_gaussian(round->computing_type)->run(round, offset, unit, loss);
}
