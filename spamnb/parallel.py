"""Process a stream in batches, on several processes when the stream is long."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any
lazy import multiprocessing
lazy from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor

from spamnb.errors import SpamnbError
from spamnb.garbage_collection import pause_garbage_collection

# A worker reads a file up to this size itself. The parent splits a larger one, such as an mbox,
# so that all the workers share its messages.
MAX_WORKER_FILE_BYTES = 2**20
MAX_BATCH_ROWS = 4096  # Of a feature matrix, however short they are.
_MAX_BATCH_MESSAGES = 1024
_MAX_BATCH_BYTES = 4_000_000
# Starting the workers costs about as much as this many batches.
_MAX_SERIAL_BATCHES = 3

# A worker inherits it by fork, so a closure over large state is never pickled.
_worker_function: Callable[[Any], Any]


def iterate_batches[Item](
    items: Iterable[Item], max_count: int, get_size: Callable[[Item], int]
) -> Iterator[list[Item]]:
    """Yield lists of `max_count` items, or fewer once their sizes total `_MAX_BATCH_BYTES`."""
    batch: list[Item] = []
    total_size = 0
    for item in items:
        batch.append(item)
        total_size += get_size(item)
        if len(batch) >= max_count or total_size >= _MAX_BATCH_BYTES:
            yield batch
            batch, total_size = [], 0
    if batch:
        yield batch


def iterate_mail_batches[Item](
    items: Iterable[Item], get_byte_count: Callable[[Item], int]
) -> Iterator[list[Item]]:
    """Yield batches of messages or files whose arrays stay within the CPU's cache."""
    return iterate_batches(items, _MAX_BATCH_MESSAGES, lambda item: 2 * get_byte_count(item))


def iterate_prepared[Item](
    items: Iterable[Item], prepare: Callable[[Item], object]
) -> Iterator[Item]:
    """Yield `items`, while another thread calls `prepare` on those that are to follow."""
    items = iter(items)
    first_items = list(islice(items, 2))
    if len(first_items) < 2:
        yield from first_items
        return

    def prepare_item(item: Item) -> Item:
        prepare(item)
        return item

    with ThreadPoolExecutor(max_workers=1) as pool:
        yield from pool.map(prepare_item, chain(first_items, items), buffersize=2)


def map_in_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], job_count: int | None
) -> Iterator[Result]:
    """Like `map`, with bounded read-ahead, so that memory does not grow with the stream.

    Workers are forked: they start with numpy and the tokenizer loaded, and do not import the
    caller's script, which therefore needs no `__main__` guard. Where forking is unavailable or
    unsafe (Windows, or a process with other threads), the work is done in this process.
    """
    # Freeing a block this large raises glibc's mmap threshold, so batch arrays reuse the heap.
    bytes(30_000_000)
    can_fork = sys.platform != "win32" and threading.active_count() == 1
    job_count = (job_count or os.process_cpu_count() or 1) if can_fork else 1
    function = pause_garbage_collection()(function)
    items = iter(items)
    first_items = list(islice(items, _MAX_SERIAL_BATCHES + 1 if job_count > 1 else 0))
    items = chain(first_items, items)
    if len(first_items) <= _MAX_SERIAL_BATCHES:
        yield from map(function, items)
        return
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(job_count, context, _initialize_worker, (function,)) as pool:
        try:
            yield from pool.map(_call_worker_function, items, buffersize=2 * job_count + 8)
        except BrokenExecutor as error:
            raise SpamnbError("a worker process was killed, possibly for lack of memory") from error


def _call_worker_function(item: Any) -> Any:
    return _worker_function(item)


def _initialize_worker(function: Callable[[Any], Any]) -> None:
    """The parent handles SIGINT, and a worker must not outlive a parent that is killed."""
    global _worker_function
    _worker_function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
