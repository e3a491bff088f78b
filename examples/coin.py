"""Probability is not confidence: `python -m examples.coin`.

3 heads in 4 tosses and 3 million in 4 million both give 3/4. A bootstrap ensemble's spread tells
them apart.
"""

import warnings

import numpy as np

import fastlik as fl
from examples.figures import panels, parse_arguments

arguments = parse_arguments(__doc__)
warnings.filterwarnings("ignore", ".*separable")  # a resample of four tosses may be all heads
coin = fl.MLP(fl.Categorical(), hidden=())
estimates = {}
for tosses, members in (4, 100), (4_000_000, 8):
    nothing = np.zeros((tosses, 1), np.uint8)  # there is no feature to predict a toss from
    is_heads = np.arange(tosses) % 4 > 0
    probability = coin.fit(nothing, is_heads, validation=None).predict_proba(nothing[:1])[0, 1]
    ensemble = fl.Ensemble(coin, members, bootstrap=True).fit(nothing, is_heads, validation=None)
    spread = ensemble.spread(nothing[:1])[0, 1]
    print(f"{tosses:>9,} tosses: probability of heads {probability:.4f}, spread {spread:.4f}")
    estimates[tosses] = [member.predict_proba(nothing[:1])[0, 1] for member in ensemble.members]

if arguments.figure:
    with panels(arguments.figure, 2, sharex=True) as row:
        for axes, (tosses, values) in zip(row, estimates.items(), strict=True):
            axes.hist(values, np.linspace(-0.025, 1.025, 22))
            axes.set(title=f"{tosses:,} tosses", xlabel="probability of heads", ylabel="members")
