"""Starting `convlet serve` or `convlet label` on a free port of this machine, and talking to it."""

import http.client
import json
import re
import subprocess
from contextlib import closing, contextmanager

from conftest import CONVLET


class Served:
    def __init__(self, process):
        ready = next(line for line in process.stderr if "http://" in line)
        self.process, self.port = process, int(re.search(r":(\d+)/", ready)[1])
        self.url = f"http://127.0.0.1:{self.port}/"

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def ask(self, body=None, path="/predict", **headers):
        with closing(self.connect()) as connection:
            data = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, data, headers)
            reply = connection.getresponse()
            is_json = "json" in reply.headers["content-type"]
            return reply.status, json.loads(reply.read(), parse_constant=int) if is_json else reply.read().decode()


@contextmanager
def serving(path, *options, command="serve"):
    command = *CONVLET, command, path, "--port", "0", *options
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Served(process)
        finally:
            process.kill()
