import gc
import threading

import pytest

from spamnb.parallel import iterate_prepared, map_in_parallel


@pytest.mark.parametrize("count", [0, 1, 9])
def test_iterate_prepared_keeps_order_and_leaves_no_thread(count):
    thread_count = threading.active_count()
    assert list(iterate_prepared(range(count), lambda item: None)) == list(range(count))
    assert threading.active_count() == thread_count  # Another thread would prevent forking.


def test_iterate_prepared_yields_an_item_only_once_it_is_prepared():
    for item in iterate_prepared([[], [], []], lambda item: item.append("prepared")):
        assert item == ["prepared"]


def test_map_in_parallel_pauses_garbage_collection_only_during_a_batch():
    results = map_in_parallel(lambda item: gc.isenabled(), [1, 2], job_count=1)
    assert [(result, gc.isenabled()) for result in results] == [(False, True)] * 2
