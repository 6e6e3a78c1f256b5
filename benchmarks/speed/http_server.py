"""Measure the server's rate under a local load, beside an empty endpoint and the library. It needs Linux and wrk."""

import json
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.common.commands import convlet_server, python_server
from benchmarks.common.data_sets import load_split
from benchmarks.common.options import argument_parser
from benchmarks.common.tables import print_row, start_table
from benchmarks.common.timing import median_seconds
from convlet import TextClassifier

EMPTY_ENDPOINT = """
import sys, fastapi
from convlet.deploy.serve.server import resolve_address, run
app = fastapi.FastAPI()
@app.post("/predict")
async def nothing():
    return {}
address, port, _ = resolve_address("127.0.0.1", 0)
run(app, address, port, lambda: print(f"http://{address}:{port}/", file=sys.stderr, flush=True))
"""
WRK_SCRIPT = """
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
N_TEXTS = 2000


def requests_per_second(url, batches):
    with tempfile.TemporaryDirectory() as folder:
        bodies, script = Path(folder, "bodies"), Path(folder, "load.lua")
        bodies.write_text("".join(json.dumps({"texts": texts}) + "\n" for texts in batches))
        script.write_text(WRK_SCRIPT % bodies)
        command = "wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}", "-s", script, f"{url}predict"
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in output or "Socket errors" in output:
        raise RuntimeError(output)
    return float(re.search(r"Requests/sec:\s*(\S+)", output)[1])


def library_rate(model, batches):
    return N_TEXTS / median_seconds(lambda: list(map(model.predict, batches)), runs=50)


def resident_megabytes(process_id):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process_id}/status").read_text())[1]) / 1000


def measure(name, data, model_path):
    split = load_split(name, data)
    model = TextClassifier(random_state=0, n_jobs=1).fit(*split.train)
    model.save(model_path)
    with convlet_server(model_path) as (url, process_id), python_server("-c", EMPTY_ENDPOINT) as (empty_url, _):
        time.sleep(0.5)
        for size, peer in (1, "an empty endpoint"), (100, "the library"):
            batches = [split.test.texts[start : start + size] for start in range(0, N_TEXTS, size)]
            rates, peer_rates, megabytes = [], [], []
            for _ in range(ROUNDS):
                peer_rate = requests_per_second(empty_url, batches) if size == 1 else library_rate(model, batches)
                peer_rates.append(peer_rate)
                rates.append(size * requests_per_second(url, batches))
                megabytes.append(resident_megabytes(process_id))
            ours, theirs = statistics.median(rates), statistics.median(peer_rates)
            memory = f"{megabytes[0]:.0f}, {megabytes[-1]:.0f}"
            print_row(name, size, f"{ours:,.0f}", peer, f"{theirs:,.0f}", f"{ours / theirs:.2f}", memory)


def main():
    options = argument_parser(__doc__, ["banking77", "waimai_10k"]).parse_args()
    start_table("Texts a second", "Texts", "Request", "convlet", "beside", "its rate", "ratio", "MB, first and last")
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            measure(name, options.data, Path(folder, "model"))


if __name__ == "__main__":
    main()
