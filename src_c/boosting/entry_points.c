/* boosting.h's functions, each forwarded to the copy for the instruction set and scores' type. */
#include "boosting/boosting.h"
#include "runtime/dispatch.h"

FL_DEFINE_DISPATCH(fl_boosting_table, fl_boosting)

fl_status fl_boost_cross_entropy(const fl_boosting_round *round, const fl_boosting_classes *classes,
                                 double *loss) {
    return fl_boosting(round->dtype)->cross_entropy(round, classes, loss);
}

fl_status fl_boost_gaussian(const fl_boosting_round *round, float offset, float unit,
                            double *loss) {
    return fl_boosting(round->dtype)->gaussian(round, offset, unit, loss);
}
