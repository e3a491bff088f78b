/* Every id that a file in this folder defines. A position here is a likelihood's number. */
#ifndef FL_LIKELIHOODS_LIST_H
#define FL_LIKELIHOODS_LIST_H

#define FL_EACH_LIKELIHOOD(X)                                                                      \
    X(gaussian_sigma)                                                                              \
    X(gaussian_var)                                                                                \
    X(gaussian)                                                                                    \
    X(gaussian_log_var)                                                                            \
    X(two_class)                                                                                   \
    X(chain_rule)                                                                                  \
    X(poisson)                                                                                     \
    X(student_t)

#endif
