"""The server's rate under a local load, beside an empty endpoint and the library. It needs Linux and wrk."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from data_sets import load
from report import arguments, print_row, start_table
from timing import median_of

from convlet import TextClassifier

EMPTY_ENDPOINT = """
import sys, fastapi
from convlet.deploy.serve.server import address_of, run
app = fastapi.FastAPI()
@app.post("/predict")
async def nothing():
    return {}
address, port, _ = address_of("127.0.0.1", 0)
run(app, address, port, lambda: print(f"http://{address}:{port}/", file=sys.stderr, flush=True))
"""
REQUESTS = """
local requests, at = {}, 0
function init()
  for body in io.lines("%s") do requests[#requests + 1] = wrk.format("POST", nil, nil, body) end
end
function request()
  at = at %% #requests + 1
  return requests[at]
end
"""
SECONDS, ROUNDS, CONNECTIONS = 3, 3, 16


@contextmanager
def started(*words):
    with subprocess.Popen([sys.executable, *map(str, words)], stderr=subprocess.PIPE, text=True) as process:
        try:
            # A message about compiling may come first.
            yield re.search(r"http\S+", next(line for line in process.stderr if "http://" in line))[0], process.pid
        finally:
            process.terminate()


def rate(url, batches, folder):
    (folder / "bodies").write_text("".join(json.dumps({"texts": texts}) + "\n" for texts in batches))
    (folder / "load.lua").write_text(REQUESTS % (folder / "bodies"))
    command = "wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}", "-s", folder / "load.lua", f"{url}predict"
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in out or "Socket errors" in out:
        raise RuntimeError(out)
    return float(re.search(r"Requests/sec:\s*(\S+)", out)[1])


def megabytes(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 1000


def main():
    options = arguments(__doc__, ["banking77", "waimai_10k"]).parse_args()
    start_table("Texts a second", "Texts", "Request", "convlet", "beside", "its rate", "ratio", "MB, first and last")
    for name in options.only:
        split = load(name, options.data)
        model = TextClassifier(random_state=0, n_jobs=1).fit(split.train_texts, split.train_labels)
        with tempfile.TemporaryDirectory() as place:
            model.save((folder := Path(place)) / "m")
            serve = started("-m", "convlet", "serve", folder / "m", "--port", 0)
            with serve as (url, process), started("-c", EMPTY_ENDPOINT) as (empty, _):
                time.sleep(0.5)
                for size in 1, 100:
                    batches = [split.test_texts[start : start + size] for start in range(0, 2000, size)]
                    rounds, library = [], partial(lambda own, model=model: list(map(model.predict, own)), batches)
                    for _ in range(ROUNDS):
                        theirs = rate(empty, batches, folder) if size == 1 else 2000 / median_of(library, runs=50)
                        rounds.append((size * rate(url, batches, folder), theirs, megabytes(process)))
                    ours, theirs, _ = map(statistics.median, zip(*rounds, strict=True))
                    peer, memory = (
                        "an empty endpoint" if size == 1 else "the library",
                        f"{rounds[0][2]:.0f}, {rounds[-1][2]:.0f}",
                    )
                    print_row(name, size, f"{ours:,.0f}", peer, f"{theirs:,.0f}", f"{ours / theirs:.2f}", memory)


if __name__ == "__main__":
    main()
