"""The progress bar. tqdm is imported only if there is going to be one."""

import sys
import threading
from typing import Any, Self

DELAY_SECONDS = 1.0  # a fit that ends sooner shows no bar, unless asked to


class Progress:
    """Adds up the shares that each of several fits, on any threads, has done."""

    def __init__(self, wanted: bool | None, fits: int) -> None:
        self.bar: Any = None
        self.lock = threading.Lock()
        self.done: dict[int, float] = {}
        if wanted or (wanted is None and sys.stderr is not None and sys.stderr.isatty()):
            from tqdm.auto import tqdm

            # tqdm's monitor is a thread that would run on after the fit.
            self.bar = type("Bar", (tqdm,), {"monitor_interval": 0})(
                total=fits,
                desc="fit",
                bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
                delay=0 if wanted else DELAY_SECONDS,
                miniters=0,
            )

    def report(self, fit: int, history: dict[str, list[float]], share: float) -> None:
        if self.bar is None:
            return
        with self.lock:
            self.done[fit] = max(self.done.get(fit, 0.0), min(share, 1.0))  # a fit may restart
            scores = ", ".join(f"{name} {each[-1]:.4g}" for name, each in history.items() if each)
            self.bar.set_postfix_str(scores and f"log likelihood: {scores}", refresh=False)
            self.bar.update(sum(self.done.values()) - self.bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.bar is not None:
            self.bar.close()
