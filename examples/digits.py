"""Classify handwritten digits: `python -m examples.digits [path/to/mnist.npz]`."""

import numpy as np

import fastlik as fl
from examples.datasets import load_digits
from examples.figures import panels, parse_arguments

arguments = parse_arguments(__doc__, "MNIST; without it, scikit-learn's 8 x 8 digits")
x_train, y_train, x_test, y_test = load_digits(arguments.data)

model = fl.MLP(fl.Categorical(), hidden=(256,)).fit(x_train, y_train)  # uint8 images, as they are
score = model.evaluate(x_test, y_test)
best_epoch = np.argmax(model.history["validation"]) + 1
print(f"kept epoch {best_epoch} of {len(model.history['train'])}")
print(f"holdout log likelihood {score['log_likelihood']:.4f}")
print(f"holdout error rate {score['error_rate']:.2%}")

if arguments.figure:
    with panels(arguments.figure) as axes:
        for name, scores in model.history.items():
            axes.semilogy(range(1, len(scores) + 1), np.negative(scores), label=name)
        axes.plot(best_epoch, -score["log_likelihood"], "k*", label="holdout, at the kept epoch")
        axes.set(xlabel="epoch", ylabel="negative log likelihood")
        axes.legend()
