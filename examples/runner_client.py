"""Runs a command as an agent of `hutch serve`, and prints its output.

usage: python3 runner_client.py API_SOCKET COMMAND...
"""

import http.client
import json
import socket
import sys
import uuid


def call(api: str, method: str, path: str, body: object = None) -> http.client.HTTPResponse:
    connection = http.client.HTTPConnection("hutch")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(api)
    connection.request(method, path, None if body is None else json.dumps(body))
    response = connection.getresponse()
    if response.status >= 400:
        sys.exit(json.load(response)["error"]["message"])
    return response


def main(api: str, command: list[str]) -> int:
    agent = uuid.uuid4().hex[:8]
    cursor = json.load(call(api, "GET", "/v1/health"))["last_seq"]
    call(api, "POST", "/v1/agents", {"id": agent, "profiles": ["workspace"]})
    try:
        call(api, "POST", f"/v1/agents/{agent}/start", {"command": command})
        for event in map(json.loads, call(api, "GET", f"/v1/events?after={cursor}&follow=1")):
            if event["agent"] == agent and event["type"] == "hutch.output":
                print(event["data"]["text"], end="", flush=True)
            if event["agent"] == agent and event["type"] == "hutch.exited":
                return int(event["data"]["exit_code"])
        sys.exit("the runner has stopped")
    finally:
        call(api, "DELETE", f"/v1/agents/{agent}")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
