"""Each of the trainer's examples runs, draws its figure, and shows what it claims."""

import re
import runpy
import sys

import numpy as np
import pytest


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Gives the decimal numbers that an example prints, and its variables."""

    def run(name, *arguments):
        figure = tmp_path / "figure.png"
        monkeypatch.setattr(sys, "argv", [name, *arguments, "--figure", str(figure)])
        variables = runpy.run_module(f"examples.{name}", run_name="__main__")
        assert figure.read_bytes().startswith(b"\x89PNG")
        return list(map(float, re.findall(r"-?\d+\.\d+", capsys.readouterr().out))), variables

    return run


def test_digits(run):
    log_likelihood, error_percent = run("digits")[0]
    assert log_likelihood > -0.15
    assert error_percent < 4


def test_iris(run):
    scores = run("iris")[0][::2]
    assert len(scores) == 4
    assert min(scores) > -1.9  # ignoring the sepals scores -1.99
    assert scores[0] == pytest.approx(-1.23, abs=0.005)  # least squares


def test_drawn_boxes(run):
    mean_box, network = run("boxes")[0]
    assert network < mean_box / 10


def test_boxes_from_a_file_are_split_by_image(run, tmp_path):
    rng = np.random.default_rng(0)
    image, category = np.arange(400) // 5, rng.choice([1, 7, 90], 400)
    bbox = rng.uniform(0, 10, (400, 4)) + category[:, None]
    sizes = np.c_[300 + image, np.full(400, 300)]
    np.savez(tmp_path / "coco.npz", bbox=bbox, category_id=category, image_id=image, image_wh=sizes)
    (mean_box, network), variables = run("boxes", str(tmp_path / "coco.npz"))
    assert network < mean_box / 10
    assert not set(variables["x_train"][:, -2]) & set(variables["x_test"][:, -2])


def test_adversarial(run):
    (before, after), variables = run("adversarial")
    model, label = variables["model"], variables["y_test"][0]
    assert model.predict(variables["original"]) == label != model.predict(variables["image"])
    assert min(before, after) >= 0.9
    assert abs(variables["image"] - variables["original"]).max() < variables["white"] / 3


def test_coin(run):
    few, spread_of_few, many, spread_of_many = run("coin")[0]
    assert few == many == 0.75
    assert spread_of_few > 0.15 > 0.001 > spread_of_many > 0


def test_poisson(run):
    constant, network, truth = run("poisson")[0]
    assert network > truth - 0.03 > constant
