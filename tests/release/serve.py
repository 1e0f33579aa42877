"""Usage: serve.py CERT_DIR FOLDER

Serves FOLDER over HTTPS on loopback, and prints the port. Like GitHub's releases, it answers each
request with a redirect first.
"""

import functools
import http.server
import ssl
import sys

STORAGE = "/storage"


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path.startswith(STORAGE):
            self.path = self.path.removeprefix(STORAGE)
            super().do_GET()
        else:
            self.send_response(302)
            self.send_header("Location", STORAGE + self.path)
            self.send_header("Content-Length", "0")
            self.end_headers()


def main(certs: str, folder: str) -> None:
    handler = functools.partial(Handler, directory=folder)
    server = http.server.HTTPServer(("127.0.0.1", 0), handler)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(f"{certs}/tls.crt", f"{certs}/tls.key")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
