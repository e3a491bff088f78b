"""A digit nudged to a wrong label of high probability: `python -m examples.adversarial [mnist]`."""

import numpy as np

import fastlik as fl
from examples.datasets import load_digits
from examples.figures import panels, parse_arguments

arguments = parse_arguments(__doc__, "MNIST; without it, scikit-learn's 8 x 8 digits")
x_train, y_train, x_test, y_test = load_digits(arguments.data)
model = fl.MLP(fl.Categorical(), hidden=(256,)).fit(x_train, y_train)

# Aim for the runner-up, in small steps down the gradient of that label's negative log likelihood.
original, white = x_test[:1].astype(float), float(x_train.max())
wrong = np.argsort(model.predict_proba(original)[0])[-2]
image = original
for _ in range(500):
    step = white / 500 * np.sign(model.input_gradient(image, [wrong]))
    image = np.clip(image - step, 0, white)
    if model.predict_proba(image)[0, wrong] > 0.99:
        break


def verdict(image: np.ndarray) -> str:
    return f"{model.predict(image)[0]} with probability {model.predict_proba(image).max():.3f}"


print(f"a {y_test[0]} is read as {verdict(original)}")
print(f"no pixel moves by more than {abs(image - original).max() / white:.0%} of white")
print(f"it is then read as {verdict(image)}")

if arguments.figure:
    with panels(arguments.figure, 3) as (before, change, after):
        for axes, shown in (before, original), (after, image):
            axes.imshow(shown[0], cmap="grey", vmin=0, vmax=white)
            axes.set(title=verdict(shown), xticks=[], yticks=[])
        change.imshow((image - original)[0], cmap="RdBu", vmin=-white / 4, vmax=white / 4)
        change.set(title="the change", xticks=[], yticks=[])
