"""The losses in PyTorch's worker processes."""

import os
import sys

import pytest

import fastlik as fl
from tests.runtime.process import output_of

from .losses import NAMES, ours, results, small_call, theirs, torch


class Model(torch.nn.Module):
    """Uses all three losses."""

    def __init__(self, losses):
        super().__init__()
        torch.manual_seed(0)
        self.body = torch.nn.Linear(4, 8)
        self.head = losses.LinearCrossEntropyLoss(8, 600, bias=True)
        self.categorical, self.gaussian = losses.CrossEntropyLoss(), losses.GaussianNLLLoss()

    def forward(self, x, labels):
        hidden = self.body(x)
        fit = self.gaussian(hidden[:, :4], x, hidden[:, 4:].exp())
        return fit + self.head(hidden, labels) + self.categorical(hidden, labels % 8)


def train_on_half(rank, folder, x, labels):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.distributed.init_process_group(
        "gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=2
    )
    model = torch.nn.parallel.DistributedDataParallel(Model(ours))
    model(x[rank::2], labels[rank::2]).backward()
    torch.save([each.grad for each in model.parameters()], folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


def test_two_processes_give_the_single_process_gradients(tmp_path):
    x, labels = torch.randn(64, 4), torch.randint(600, (64,))
    torch.multiprocessing.spawn(train_on_half, (tmp_path, x, labels), nprocs=2)
    model = Model(torch.nn)
    model(x, labels).backward()
    for rank in range(2):
        gradients = torch.load(tmp_path / f"{rank}.pt")
        torch.testing.assert_close(gradients, [each.grad for each in model.parameters()])


class Scores(torch.utils.data.Dataset):
    """Each item is a loss and its gradients, large enough to want threads."""

    def __init__(self):
        self.calls = [small_call(name, rows=20_000) for name in NAMES]

    def __len__(self):
        return len(NAMES)

    def __getitem__(self, index):
        fl.set_num_threads(2)
        found = results(getattr(ours, NAMES[index]), self.calls[index], {})
        return [each.detach() for each in found]


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader_workers_after_the_parent_has_used_threads(start, set_threads):
    scores = Scores()
    expected = [scores[index] for index in range(len(scores))]
    loader = torch.utils.data.DataLoader(
        scores, batch_size=None, num_workers=2, multiprocessing_context=start, timeout=300
    )
    torch.testing.assert_close(list(loader), expected, rtol=0, atol=0)
    for name, args, (loss, *_) in zip(NAMES, scores.calls, expected, strict=True):
        torch.testing.assert_close(loss, getattr(theirs, name)(*args))


def test_threads_that_fastlik_starts_keep_subnormals_for_pytorch():
    program = """
        import numpy as np, torch, fastlik as fl
        fl.softmax(np.zeros(20_000_000, np.float32))
        print(int((torch.full((1_000_000,), 2.0**-126) / 2 == 0).sum()))
    """
    assert output_of(program) == "0"


def test_workers_compute_in_the_callers_floating_point_mode():
    program = """
        import numpy as np, torch, fastlik as fl
        x = np.full(20_000_000, 2.0**-126, np.float32)
        for flushes in (False, True, False):
            torch.set_flush_denormal(flushes)
            d_mean = fl.gaussian_nll_and_grad(x, np.zeros_like(x), var=2, reduction="sum")[1]
            print((d_mean.view(np.uint32) == (x[:1] / 2).view(np.uint32)).all())
    """
    assert output_of(program).split() == ["True"] * 3
