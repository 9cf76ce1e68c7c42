"""The machine that we run on: its cores, progress bars, and what differs in Google Colab."""

import os
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import cache
from itertools import islice
from pathlib import Path

from joblib import cpu_count
from threadpoolctl import ThreadpoolController
from tqdm import tqdm  # as text: a widget would be dead in a notebook that is opened again

DRIVE = Path("/content/drive")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """Our matrices are small: more BLAS threads would only spin."""
    return _thread_pools().limit(limits=1, user_api="blas")


def progress[Item](
    items: Iterable[Item] | None, label: str | None, total: int | None = None
) -> tqdm:
    """A bar with the time left, for work that turns out to be long.

    Parameters
    ----------
    items : iterable or None
        With None, call the bar's `update` yourself.
    label : str or None
        None hides the bar.
    total : int, optional

    Returns
    -------
    tqdm.tqdm
    """
    hidden = label is None or "CHLA_NO_PROGRESS" in os.environ
    return tqdm(items, desc=label, total=total, leave=False, delay=1, disable=hidden)


def in_threads[Item, Result](
    work: Callable[[Item], Result],
    items: Sequence[Item],
    label: str | None = None,
    workers: int | None = None,
) -> Iterator[Result]:
    """Results in order. Only a few run ahead of the reader, so memory stays flat."""
    workers = min(workers or cpu_count(), len(items))
    with one_blas_thread():
        if workers <= 1:
            yield from map(work, progress(items, label))
            return
        with ThreadPoolExecutor(workers) as pool:
            submitted = (pool.submit(work, item) for item in items)
            running = deque(islice(submitted, workers))
            for _ in progress(items, label):
                running.extend(islice(submitted, 1))
                yield running.popleft().result()


def in_colab() -> bool:
    return "google.colab" in sys.modules


def secret(name: str) -> str | None:
    if in_colab():
        from google.colab import userdata

        with suppress(Exception):  # a secret that is absent, or that this notebook may not read
            return userdata.get(name)
    return None


def mount_drive_for(*paths: str | Path) -> None:
    wanted = any(Path(path).is_relative_to(DRIVE) for path in paths)
    if in_colab() and wanted and not (DRIVE / "MyDrive").exists():
        from google.colab import drive

        drive.mount(str(DRIVE))


def upload() -> dict[str, bytes]:
    """Into an empty folder, or Colab would rename a file that it has seen before."""
    from google.colab import files

    with tempfile.TemporaryDirectory() as folder:
        return files.upload(target_dir=folder)
