"""On loopback a handshake is over at once. These servers take their time, as a distant one does."""

import socket
from pathlib import Path

import pytest

from harness import wait_until

SYN_SENT = "02"


def is_dialled(port):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    return any(row[2].endswith(f":{port:04X}") and row[3] == SYN_SENT for row in rows)


@pytest.mark.parametrize("answers", [True, False])
def test_a_handshake_that_takes_a_while_ends_as_the_server_decides(host, answers):
    # While its queue is full, the kernel drops the gateway's first packet.
    with socket.create_server(("127.0.0.2", 0), backlog=0) as server, socket.create_connection(server.getsockname()):
        port = server.getsockname()[1]
        rules = ("--allow", f"allowed.test:{port}", "--allow-address", "127.0.0.2")
        process = host.start(f"curl -sS http://allowed.test:{port}/", *rules)
        wait_until(lambda: is_dialled(port))
        if answers:
            server.accept()[0].close()
            with server.accept()[0] as peer:
                assert peer.recv(4096).startswith(b"GET / ")
                peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello")
    said = process.communicate()[0]
    assert said == "hello" if answers else f"cannot reach allowed.test:{port}: connection refused" in said.lower()
