"""Bounding boxes as targets in R^4: `python -m examples.boxes [path/to/coco_boxes.npz]`.

A box is its centre, width and height, in pixels.
"""

import numpy as np

import fastlik as fl
from examples.datasets import Split, split
from examples.figures import panels, parse_arguments

SIDE = 16


def drawn_rectangles(count: int = 4000) -> Split:
    """Noisy uint8 images, each of one bright rectangle."""
    rng = np.random.default_rng(0)
    size = rng.integers(3, 11, (count, 2))
    corner = rng.integers(0, SIDE - size + 1)
    offset = np.arange(SIDE) - corner[..., None]
    across, down = ((offset >= 0) & (offset < size[..., None])).transpose(1, 0, 2)
    images = 160 * (down[:, :, None] & across[:, None, :]) + rng.integers(
        0, 96, (count, SIDE, SIDE)
    )
    return split(images.astype(np.uint8), np.hstack([corner + size / 2, size]))


def coco_boxes(path: str) -> Split:
    """From an object's one-hot category and its image's size (COCO Consortium, CC BY 4.0).

    The file has a row per box in `bbox` (x, y, width, height), `category_id`, `image_wh` and
    `image_id`. Boxes of one image are alike, so whole images are held out.
    """
    with np.load(path) as coco:
        category, image = coco["category_id"], coco["image_id"]
        x = np.hstack([category[:, None] == np.unique(category), coco["image_wh"]])
        corner, size = np.hsplit(coco["bbox"], 2)
    y = np.hstack([corner + size / 2, size])
    held = np.isin(image, np.random.default_rng(0).permutation(np.unique(image))[::4])
    return Split(x[~held], y[~held], x[held], y[held])


arguments = parse_arguments(__doc__, "COCO's boxes; without it, drawn rectangles")
x_train, y_train, x_test, y_test = (
    coco_boxes(arguments.data) if arguments.data else drawn_rectangles()
)

model = fl.MLP(fl.Gaussian()).fit(x_train, y_train)
mean_box = y_train.mean(axis=0)
print("mean squared distance from the true box, on the holdout")
print(f"the mean box {np.square(y_test - mean_box).sum(axis=1).mean():10.2f}")
print(f"the network  {model.evaluate(x_test, y_test)['squared_error']:10.2f}")

if arguments.figure:
    outline = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]]) / 2
    shown = slice(None, None, len(y_test) // 3 + 1)
    with panels(arguments.figure, 3) as row:
        for axes, x, y in zip(row, x_test[shown], y_test[shown], strict=True):
            width, height = x[-2:] if arguments.data else (SIDE, SIDE)
            if not arguments.data:
                axes.imshow(x, cmap="grey", extent=(0, SIDE, SIDE, 0))
            boxes = {"true": y, "network": model.predict(x[None])[0], "mean box": mean_box}
            for name, box in boxes.items():
                axes.plot(*(box[:2] + outline * box[2:]).T, linewidth=2, label=name)
            axes.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
        row[0].figure.legend(*row[0].get_legend_handles_labels(), loc="outside right")
