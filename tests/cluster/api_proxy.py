"""Stands between a coordinator and the API server, for the faults that a real one will not show."""

import contextlib
import http.server
import json
import socket
import ssl
import threading


class ApiProxy(http.server.ThreadingHTTPServer):
    def __init__(self, plane, listener=None):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.plane = plane
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(plane.certificate, plane.key)
        listener = listener or socket.create_server(("127.0.0.1", 0))
        self.port = listener.getsockname()[1]
        self.socket.close()
        self.socket = tls.wrap_socket(listener, server_side=True, do_handshake_on_connect=False)
        # Given a Handler, it may answer in the API server's place, and then returns True.
        self.meddle = lambda request: False
        self.requests = []  # "METHOD path" of each that has come.
        self.watches = set()
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def handle_error(self, request, client_address):
        """Connections are cut on purpose here."""

    def cut_watches(self):
        for upstream in list(self.watches):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(upstream, socket.SHUT_RDWR)

    def close(self):
        self.shutdown()
        self.cut_watches()
        self.server_close()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve(self):
        self.close_connection = True
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.is_watch = "watch=true" in self.path
        self.server.requests.append(f"{self.command} {self.path}")
        if not self.server.meddle(self):
            self.forward()

    do_GET = do_POST = do_DELETE = serve

    def answer(self, status, body, **headers):
        text = json.dumps(body).encode() + b"\n"
        self.send_response(status)
        for name, value in {"Content-Length": len(text), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(text)
        return True

    def forward(self, lose_answer=False):
        with contextlib.closing(self.server.plane.connect()) as connection:
            connection.request(self.command, self.path, self.body, dict(self.headers))
            upstream = connection.sock
            if self.is_watch:
                self.server.watches.add(upstream)
            reply = connection.getresponse()
            if not lose_answer:
                self.send_response(reply.status)
                self.send_header("Transfer-Encoding", "chunked")
                self.end_headers()
                while piece := reply.read1():
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
                self.wfile.write(b"0\r\n\r\n")
            self.server.watches.discard(upstream)
        return True

    def log_message(self, *arguments):
        pass
