"""Threads, forks, pipes and the kernel cache."""

import copy
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import ROOT, reviews

from convlet import load
from convlet.support.threads import map_in_threads

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
CONVLET = sys.executable, "-m", "convlet"


def python(code, *arguments, cwd=None, **environment):
    command = sys.executable, "-c", code, *map(str, arguments)
    done = subprocess.run(command, env=os.environ | environment, cwd=cwd, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_threads_can_share_a_freshly_loaded_model(ticket_model):
    batches = [reviews(size, seed=size)[0] for size in [1, 3, 700, 40, 2000, 1, 9, 900] * 4]
    expected = [load(ticket_model).predict_proba(batch).tolist() for batch in batches[:8]] * 4
    with ThreadPoolExecutor(8) as pool:
        assert [answer.tolist() for answer in pool.map(load(ticket_model).predict_proba, batches)] == expected


def test_an_error_in_any_thread_reaches_the_caller():
    for faulty in range(6):
        with pytest.raises(ZeroDivisionError):
            map_in_threads(lambda item, faulty=faulty: 1 / (item - faulty), range(6), 3)


def test_a_thread_that_outlives_the_main_one_can_predict(ticket_model):
    code = """
import sys, threading, convlet
model = convlet.load(sys.argv[1])
def late():
    threading.main_thread().join()
    print(len(model.predict(["where is my parcel"] * 2000)))
threading.Thread(target=late).start()
"""
    assert python(code, ticket_model) == "2000\n"


def test_a_copy_gives_the_same_answers(auto):
    texts = reviews(2000)[0]
    assert auto.predict_proba(texts).tolist() == copy.deepcopy(auto).predict_proba(texts).tolist()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_predict_and_train():
    code = """
import multiprocessing, convlet
texts, labels = ["a good film " * 20, "a bad film " * 20] * 300, [1, 0] * 300
def job():
    return convlet.TextClassifier(epochs=1, n_jobs=2, random_state=0).fit(texts, labels).predict_proba(texts).tolist()
expected = job()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(job).get(60) == expected)
"""
    assert python(code) == "True\n"


def test_training_repeats_in_a_new_process_that_compiles_its_own_kernels(tmp_path):
    code = "import sys; from convlet.cli import main; sys.exit(main(['train', sys.argv[1], '-o', sys.argv[2]]))"
    for seed in "1", "2":
        data = ROOT / "examples/tickets-train.csv"
        python(code, data, tmp_path / seed, PYTHONHASHSEED=seed, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_the_predict_command_imports_nothing_heavy(ticket_model):
    code = """
import sys
from convlet.cli import main
status = main(["predict", *sys.argv[1:]])
print(status, {"torch", "sklearn", "wordllama", "clevercsv"} & set(sys.modules))
"""
    assert python(code, ticket_model, ROOT / "examples/tickets-test.csv").endswith("0 set()\n")


def test_each_line_of_standard_input_is_answered_at_once(ticket_model):
    with subprocess.Popen([*CONVLET, "predict", ticket_model], env=os.environ | {"LC_ALL": "C"}, **PIPES) as process:
        process.stdin.write("où is my parcel\r\n".encode())
        process.stdin.flush()
        assert process.stdout.readline() == b"text,prediction,confidence\n"
        assert process.stdout.readline().startswith("où is my parcel,delivery,".encode())
        rest, _ = process.communicate(b"\nI forgot my password")
    assert [line.split(b",")[0] for line in rest.splitlines()] == [b"", b"I forgot my password"]


def test_a_closed_pipe_ends_predict_quietly(ticket_model, tmp_path):
    (tmp_path / "big.txt").write_text("where is my parcel\n" * 100_000)
    with subprocess.Popen([*CONVLET, "predict", ticket_model, tmp_path / "big.txt"], **PIPES) as process:
        process.stdout.readline()
        process.stdout.close()
        assert len(process.stderr.readlines()) == 1  # What it understood of the file.


def test_ctrl_c_keeps_the_old_model(tmp_path):
    (tmp_path / "m").write_text("old")
    arguments = "train", ROOT / "examples/tickets-train.csv", "-o", tmp_path / "m", "--model", "kim-rand"
    with subprocess.Popen([*CONVLET, *arguments, "--set", "epochs=100000"], **PIPES) as process:
        next(line for line in process.stderr if b"0%" in line)
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == (b"Interrupted.\n", 130)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_kernel_cache_never_gives_a_wrong_answer(tmp_path):
    header = "from convlet.support.jit import kernel\n"
    (tmp_path / "caller.py").write_text(header + "from callee import inner\n@kernel\ndef outer(): return inner() + 1")
    code = "import caller; print(caller.outer(), sum(caller.outer.stats.cache_hits.values()))"

    def run(value, prelude=""):
        (tmp_path / "callee.py").write_text(header + f"@kernel\ndef inner(): return {value}")
        cache = str(tmp_path / "cache")
        return python(prelude + code, cwd=tmp_path, NUMBA_CACHE_DIR=cache, PYTHONDONTWRITEBYTECODE="1").split()

    assert [run(1), run(1), run(5)] == [["2", "0"], ["2", "1"], ["6", "0"]]
    for path in (tmp_path / "cache").rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert [run(5), run(5)] == [["6", "0"], ["6", "1"]]
    no_folder_is_writable = "import tempfile\ndef refuse(**_): raise PermissionError\ntempfile.TemporaryFile = refuse\n"
    assert run(5, no_folder_is_writable) == ["6", "0"]
