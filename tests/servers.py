"""Servers for the tests to reach, all on addresses of the tests' own network namespace."""

import http.server
import socket
import socketserver
import ssl
import sys
import threading
import traceback


def certificate(host, name, *more_names):
    """A self-signed certificate and its key, outside the project."""
    cert, key = host.home / f"{name}.pem", host.home / f"{name}.key"
    host.call(
        [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:prime256v1",
            "-nodes",
            "-days",
            "1",
            "-subj",
            f"/CN={name}",
            "-addext",
            "subjectAltName=" + ",".join(f"DNS:{one}" for one in (name, *more_names)),
            "-addext",
            "basicConstraints=critical,CA:FALSE",
            "-out",
            cert,
            "-keyout",
            key,
        ]
    )
    return cert, key


def serve(host, handler, address="127.0.0.2", port=0, tls=None):
    failures = []

    def check():
        assert not failures, failures[0]

    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        allow_reuse_address = daemon_threads = True
        request_queue_size = 256

        def handle_error(self, request, client_address):
            error = sys.exc_info()[1]
            if isinstance(error, AssertionError):
                failures.append(traceback.format_exc())
            elif not isinstance(error, OSError):  # Clients may leave at any time.
                traceback.print_exc()

    server = Server((address, port), handler)
    if tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*tls)
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.port, server.requests = server.server_address[1], []
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    host.cleanup.callback(check)
    host.cleanup.callback(server.server_close)
    host.cleanup.callback(server.shutdown)
    return server


class Web(http.server.BaseHTTPRequestHandler):
    """Records each request as (method, path, headers, body), and answers "hello"."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def do_GET(self):
        self.body = self.read_body()
        self.server.requests.append((self.command, self.path, self.headers, self.body))
        self.answer()

    do_POST = do_PUT = do_HEAD = do_DELETE = do_GET

    def answer(self):
        self.reply(b"hello")

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Counter(socketserver.StreamRequestHandler):
    """Speaks first; then reads to the end, and only then answers with the number of bytes."""

    def handle(self):
        self.wfile.write(b"ready\n")
        size = len(self.rfile.read())
        self.server.requests.append(size)
        self.wfile.write(b"%d" % size)
