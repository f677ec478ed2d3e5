"""A proxy on loopback that stands for a rate limiter in front of a tracking server."""

import threading
from collections import Counter
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def busy_proxy(port, every=3):
    """Answer 429 to the first request for each address, and then to one in `every`. Pass the rest on to `port`.

    It yields its own port, and a Counter of the refusals by path.
    """
    seen, refused = Counter(), Counter()

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body, path = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.path.partition("?")[0]
            seen[path] += 1
            if seen[path] % every == 1:
                refused[path] += 1
                status, content = 429, b"Too many requests."
            else:
                with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as server:
                    server.request(self.command, self.path, body, dict(self.headers) | {"Host": f"127.0.0.1:{port}"})
                    response = server.getresponse()
                    status, content = response.status, response.read()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_PATCH = answer

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield proxy.server_port, refused
        finally:
            proxy.shutdown()
