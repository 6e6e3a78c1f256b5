"""Threads, forks, pipes and the kernel cache."""

import copy
import itertools
import json
import multiprocessing
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import CONVLET, ROOT, SMALL, reviews, slow, table, tickets

from convlet import load
from convlet.cli.compile import _CLASS_COUNTS
from convlet.kernels.int16_layer import MIN_OUTPUTS
from convlet.kernels.jit import blocks_for
from convlet.ops.fused.tables import _MAX_FOLDED_OUTPUTS
from convlet.support.threads import map_in_threads, stream_in_threads

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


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


@pytest.mark.slow
def test_training_repeats_in_a_new_process_that_compiles_its_own_kernels(tmp_path):
    code = "import sys; from convlet.cli import main; sys.exit(main(['train', sys.argv[1], '-o', sys.argv[2]]))"
    for seed in "1", "2":
        data = ROOT / "examples/tickets-train.csv"
        python(code, data, tmp_path / seed, PYTHONHASHSEED=seed, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()

    # Filling a cache takes long, so this one also shows what `train` and `compile` leave to later commands.
    cache, model = tmp_path / "cache", tmp_path / "1"
    assert not compiles(cache, "evaluate", model, data)
    assert compiles(cache, "compile", model)
    assert not compiles(cache, "predict", model, data, "--precision", "0.8", "--explain")


def compiles(cache, *arguments):
    command, env = (*CONVLET, *map(str, arguments)), os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    return "Compiling" in subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr


@pytest.mark.slow
def test_compile_without_a_model_covers_every_number_of_classes():
    def forms(count):
        return blocks_for(count), count >= MIN_OUTPUTS, count > _MAX_FOLDED_OUTPUTS

    covered = [forms(count) for count in _CLASS_COUNTS]
    assert {blocks_for(count) for count in range(2, 2000)} == {blocks for blocks, _, _ in covered}
    assert {forms(count)[1:] for count in range(2, 2000)} == {form[1:] for form in covered}


def test_the_predict_command_imports_nothing_heavy(ticket_model):
    code = """
import sys
from convlet.cli import main
status = main(["predict", *sys.argv[1:]])
print(status, {"torch", "sklearn", "clevercsv"} & set(sys.modules))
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


def test_a_chinese_file_is_read_and_written_in_the_c_locale(ticket_model, tmp_path):
    (tmp_path / "a.csv").write_bytes("text,label\n很好,1\n太差,0".encode("gbk"))
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run([*CONVLET, "predict", ticket_model, tmp_path / "a.csv"], env=plain, capture_output=True)
    assert ([row[0] for row in table(done.stdout.decode())], b"gb18030" in done.stderr) == (
        ["text", "很好", "太差"],
        True,
    )


def test_a_closed_pipe_ends_predict_quietly(convlet, ticket_model, tmp_path):
    (tmp_path / "big.txt").write_text("where is my parcel\n" * 100_000)
    convlet("predict", ticket_model, "big.txt")  # A first run would also say that it compiles.
    with subprocess.Popen([*CONVLET, "predict", ticket_model, tmp_path / "big.txt"], **PIPES) as process:
        process.stdout.readline()
        process.stdout.close()
        assert len(process.stderr.readlines()) == 1  # What it understood of the file.


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), slow(signal.SIGTERM, 143)])
def test_a_stopped_run_keeps_the_old_model_and_resumes_to_the_same_bytes(tmp_path, convlet, stop, status):
    (tmp_path / "m").write_text("old")
    arguments = "train", ROOT / "examples/tickets-train.csv", "--model", "kim-rand", *SMALL
    arguments += "--set", "preset=paper", "--set", "epochs=150"  # That recipe runs every epoch.
    cache = tmp_path / "cache"
    with subprocess.Popen([*CONVLET, *arguments, "-o", "m", "--checkpoints", cache], **PIPES) as process:
        next(line for line in process.stderr if b"25%" in line)
        process.send_signal(stop)
        messages = process.communicate()[1].decode()
    assert process.returncode == status
    assert re.fullmatch(r"Interrupted\. Run the same again to resume from the checkpoint at \d+%\.\n", messages)
    assert (sorted(path.name for path in tmp_path.iterdir()), (tmp_path / "m").read_text()) == (["cache", "m"], "old")
    assert "Resuming" in convlet(*arguments, "-o", "m", "--checkpoints", cache)[2]
    assert "Resuming" not in convlet(*arguments, "-o", "whole", "--checkpoints", cache)[2]
    assert (tmp_path / "m").read_bytes() == (tmp_path / "whole").read_bytes()
    assert list(cache.iterdir()) == []


@pytest.mark.parametrize("output", ["m.convlet", "out.csv", "out.csv.gz", "out.jsonl", "out.parquet", "out.xlsx"])
def test_a_full_disk_is_one_line_and_leaves_the_old_file(ticket_model, tmp_path, output):
    resource = pytest.importorskip("resource")
    (scratch := tmp_path / "scratch").mkdir()
    (tmp_path / output).write_text("old")
    data = ROOT / "examples/tickets-train.csv"
    arguments = ("train", data, *SMALL) if output == "m.convlet" else ("predict", ticket_model, data)
    done = subprocess.run(
        [*CONVLET, *arguments, "-o", output],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("Error"), "Traceback" in done.stderr) == (1, 1, False)
    assert done.stderr.splitlines()[-1].startswith(f"Error: Cannot write {output}: ")
    assert sorted(tmp_path.rglob("*")) == [tmp_path / output, scratch]
    assert (tmp_path / output).read_text() == "old"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_full_disk_behind_standard_output_is_one_line(convlet, ticket_model, command):
    with Path("/dev/full").open("w") as full:
        arguments = command, ticket_model, ROOT / "examples/tickets-test.csv"
        convlet(*arguments)  # A first run would also say that it compiles.
        done = subprocess.run([*CONVLET, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 2)


@pytest.mark.parametrize("command", ["predict m -o a.txt < a.txt", "predict m a.txt >> a.txt"])
def test_a_shells_redirection_cannot_cost_the_input(ticket_model, tmp_path, command):
    (tmp_path / "a.txt").write_text("my parcel\n")
    shutil.copy(ticket_model, tmp_path / "m")
    done = subprocess.run(f"{shlex.join(CONVLET)} {command}", shell=True, cwd=tmp_path, capture_output=True)
    assert (done.returncode, (tmp_path / "a.txt").read_text()) == (2, "my parcel\n")


@pytest.mark.slow
def test_prediction_needs_no_writable_install_or_home(ticket_model, tmp_path):
    # A file in a folder's place stops even the superuser.
    shutil.copytree(ROOT / "src/convlet", tmp_path / "convlet", ignore=shutil.ignore_patterns("__pycache__"))
    for package in tmp_path.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    home, before = str(tmp_path / "convlet/__pycache__"), sorted(tmp_path.rglob("*"))
    code = "import sys, convlet; print(convlet.__file__, *convlet.load(sys.argv[1]).predict(['where is my parcel']))"
    out = python(code, ticket_model, cwd=tmp_path, HOME=home, XDG_CACHE_HOME=home, NUMBA_CACHE_DIR=home)
    assert (out.split(), sorted(tmp_path.rglob("*"))) == ([str(tmp_path / "convlet/__init__.py"), "delivery"], before)


@pytest.mark.slow
def test_a_processor_without_vector_extensions_gives_the_same_labels(ticket_model, tmp_path):
    kept = [ROOT / f"tests/fixtures/format-2-{name}.convlet" for name in ("pcnn", "gru")]
    jobs = {str(path): json.loads(path.with_suffix(".json").read_bytes())["texts"] for path in kept}
    jobs[str(ticket_model)] = [*tickets("test")[0], "unseenish wordz " * 200]
    code = """
import json, sys, convlet
from convlet.kernels.simd import NARROW
jobs = json.loads(sys.argv[1])
print(json.dumps([NARROW, *(convlet.load(path).predict_proba(texts).tolist() for path, texts in jobs.items())]))
"""
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    simd_width, *actual = json.loads(python(code, json.dumps(jobs), **generic))
    assert simd_width == 8
    for theirs, (path, texts) in zip(map(np.array, actual), jobs.items(), strict=True):
        ours = load(path).predict_proba(texts)
        assert (theirs.argmax(axis=1) == ours.argmax(axis=1)).all()
        np.testing.assert_allclose(theirs, ours, atol=1e-3)


def test_a_first_run_says_that_it_compiles_and_a_second_does_not(tmp_path):
    command, env = (sys.executable, "-c", "from convlet.text.keys import keys_of; keys_of(['a'])"), os.environ.copy()
    env["NUMBA_CACHE_DIR"] = str(tmp_path)
    first, second = (subprocess.run(command, env=env, capture_output=True, text=True).stderr for _ in range(2))
    assert (first.count("Compiling convlet's kernels"), second) == (1, "")


@pytest.mark.parametrize(
    "method", [name if name in ("fork", "spawn") else slow(name) for name in multiprocessing.get_all_start_methods()]
)
def test_a_model_that_has_used_its_threads_goes_to_a_worker_process(ticket_model, method):
    code = """
import multiprocessing, sys, convlet
model, texts = convlet.load(sys.argv[1]).set_params(n_jobs=2), [f"parcel {row} is late" for row in range(3000)]
expected = model.predict_proba(texts)
with multiprocessing.get_context(sys.argv[2]).Pool(1) as pool:
    print((pool.apply_async(model.predict_proba, [texts]).get(120) == expected).all())
"""
    assert python(code, ticket_model, method) == "True\n"


@pytest.mark.parametrize("threads", [1, 3])
def test_a_stream_keeps_its_order_and_stops_at_an_error(threads):
    def slowly(item):
        time.sleep(item % 3 / 1000)
        return 1 / (40 - item)

    finished = []
    stream_in_threads(slowly, range(30), finished.append, threads)
    assert finished == [1 / (40 - item) for item in range(30)]
    with pytest.raises(ZeroDivisionError):
        stream_in_threads(slowly, itertools.count(), finished.append, threads)
    assert len(finished) <= 70


def test_the_kernel_cache_never_gives_a_wrong_answer(tmp_path):
    header = "from convlet.kernels.jit import kernel\n"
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


def test_a_full_disk_cannot_leave_a_changed_kernel_with_its_old_code(tmp_path):
    code = "import changing; print(changing.answer(), sum(changing.answer.stats.cache_hits.values()))"
    # The small index still fits, and the machine code does not.
    full_disk = """
from numba.core.caching import IndexDataCacheFile
def refuse(*_): raise OSError(28, "No space left on device")
IndexDataCacheFile._save_data = refuse
"""

    def run(value, prelude=""):
        source = f"from convlet.kernels.jit import kernel\n@kernel\ndef answer(): return {value}"
        (tmp_path / "changing.py").write_text(source)
        cache = str(tmp_path / "cache")
        return python(prelude + code, cwd=tmp_path, NUMBA_CACHE_DIR=cache, PYTHONDONTWRITEBYTECODE="1").split()

    assert [run(1), run(500, full_disk), run(500), run(500)] == [["1", "0"], ["500", "0"], ["500", "0"], ["500", "1"]]


def test_other_peoples_numba_functions_are_left_alone():
    code = """
import numba, sys
import convlet.ops.fused.table_kernels
sys.stderr = sys.stdout
names = {}
exec("def double(number): return 2 * number", names)
print(numba.njit(names["double"])(21))
"""
    assert python(code) == "42\n"


def test_compiling_is_announced_where_no_cache_can_be_written():
    code = """
import sys, tempfile
def refuse(**_): raise PermissionError
tempfile.TemporaryFile, sys.stderr = refuse, sys.stdout
from convlet.text.keys import keys_of
keys_of(["a"])
"""
    assert python(code).count("Compiling convlet's kernels") == 1
