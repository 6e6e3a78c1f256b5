"""What convlet changes in a process while it works is put back, also by calls that overlap in threads."""

import gc
from concurrent.futures import ThreadPoolExecutor
from threading import Event, current_thread, main_thread
from types import SimpleNamespace

import pytest
import torch
from conftest import quick, reviews
from threadpoolctl import threadpool_info, threadpool_limits

from convlet.support import collector
from convlet.training.library_threads import library_threads
from convlet.training.loop.trainer import Trainer

WAIT = 120  # Seconds. It only keeps a failing test from hanging.


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def torch_threads_of_a_new_thread():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(torch.get_num_threads).result()


@pytest.fixture
def three_threads():
    """The user's own setting, whatever the machine has."""
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    limiter = threadpool_limits(3, "blas")
    with threadpool_limits():  # Lets other threads change the limit.
        pass
    yield
    with limiter:
        torch.set_num_threads(before)


@pytest.mark.usefixtures("three_threads")
def test_overlapping_fits_keep_their_limit_and_restore_the_threads(monkeypatch):
    first_started, second_started, first_ended = Event(), Event(), Event()
    step, during_second = Trainer.step, set()

    def overlapping_step(trainer, rows, rate):
        if trainer.recipe.epochs == 1:
            first_started.set()
            assert second_started.wait(WAIT)
        else:
            second_started.set()
            assert first_ended.wait(WAIT)
            during_second.update(blas_threads(), [torch.get_num_threads()])
        step(trainer, rows, rate)

    def fit(epochs):
        quick(model="kim-rand", epochs=epochs, n_jobs=1).fit(*reviews(40))
        return torch.get_num_threads()

    monkeypatch.setattr(Trainer, "step", overlapping_step)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(fit, 1)
        first.add_done_callback(lambda _: first_ended.set())
        assert first_started.wait(WAIT)
        second = pool.submit(fit, 2)
        assert (first.result(), second.result(), during_second) == (3, 3, {1})
    assert (blas_threads(), torch.get_num_threads(), torch_threads_of_a_new_thread()) == ({3}, 3, 3)


@pytest.mark.usefixtures("three_threads")
def test_a_limit_inside_another_gives_way_to_it_even_after_an_error():
    with library_threads(2, with_torch=True):
        with pytest.raises(ZeroDivisionError), library_threads(1, with_torch=True):
            _ = 1 / 0
        assert (blas_threads(), torch.get_num_threads()) == ({2}, 2)
    assert (blas_threads(), torch.get_num_threads()) == ({3}, 3)


def test_overlapping_explanations_leave_garbage_collection_on(monkeypatch):
    """The first explanation ends just after the second has seen the collector off."""
    model = quick(epochs=1).fit(*reviews(40))
    first_paused, second_looked = Event(), Event()

    def isenabled():
        was_on = gc.isenabled()
        if current_thread() is main_thread():
            second_looked.set()
            first.result(WAIT)
        return was_on

    def disable():
        gc.disable()
        first_paused.set()
        assert second_looked.wait(WAIT)

    monkeypatch.setattr(collector, "gc", SimpleNamespace(isenabled=isenabled, disable=disable, enable=gc.enable))
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(model.explain, ["a good film"])
        assert first_paused.wait(WAIT)
        model.explain(["a bad film"])
    is_on = gc.isenabled()
    gc.enable()
    assert is_on


def test_explaining_does_not_turn_on_a_collector_that_was_off():
    model = quick(epochs=1).fit(*reviews(40))
    gc.disable()
    try:
        model.explain(["a good film"])
        assert not gc.isenabled()
    finally:
        gc.enable()
