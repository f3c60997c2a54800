"""Runs a command as an agent of `hutch serve`, and prints its output.

usage: python3 runner_client.py [--image IMAGE] [--put FILE:PATH] [--get PATH:FILE] [--diff FOLDER:FILE]
                                API_SOCKET COMMAND...

With --image it runs as that image's root, without a project. --put copies a file in first. Afterwards --get copies one
out, and --diff saves the patch of a folder of the image.
"""

import argparse
import http.client
import io
import json
import shutil
import socket
import sys
import uuid
from urllib.parse import quote


def call(api: str, method: str, path: str, body: object = None) -> http.client.HTTPResponse:
    connection = http.client.HTTPConnection("hutch")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(api)
    connection.request(method, path, body if body is None or isinstance(body, io.BufferedReader) else json.dumps(body))
    response = connection.getresponse()
    if response.status >= 400:
        sys.exit(json.load(response)["error"]["message"])
    return response


def run(api: str, agent: str, command: list[str]) -> int:
    cursor = json.load(call(api, "GET", "/v1/health"))["last_seq"]
    call(api, "POST", f"/v1/agents/{agent}/start", {"command": command})
    for event in map(json.loads, call(api, "GET", f"/v1/events?after={cursor}&agent={agent}&follow=1")):
        if event["type"] == "hutch.output":
            print(event["data"]["text"], end="", flush=True)
        if event["type"] == "hutch.exited":
            return int(event["data"]["exit_code"])
    sys.exit("the runner has stopped")


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--image")
    for flag in ("--put", "--get", "--diff"):
        parser.add_argument(flag, action="append", default=[], type=lambda pair: pair.split(":", 1))
    parser.add_argument("api")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    api, agent = options.api, uuid.uuid4().hex[:8]
    policy = {"image": {"source": options.image}, "process": {"root": True}, "files": {"project": "none"}}
    call(api, "POST", "/v1/agents", {"id": agent, "profiles": ["workspace"], "policy": policy if options.image else {}})
    try:
        for file, path in options.put:
            with open(file, "rb") as source:
                call(api, "PUT", f"/v1/agents/{agent}/files?path={quote(path)}", source)
        status = run(api, agent, options.command)
        for route, pairs in (("files", options.get), ("diff", options.diff)):
            for path, file in pairs:
                with open(file, "wb") as copy:
                    shutil.copyfileobj(call(api, "GET", f"/v1/agents/{agent}/{route}?path={quote(path)}"), copy)
        return status
    finally:
        call(api, "DELETE", f"/v1/agents/{agent}")


if __name__ == "__main__":
    sys.exit(main())
