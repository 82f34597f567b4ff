"""A download from a server on loopback that hangs up."""

import http.server
import threading

import numpy as np
import pytest

from fcm_jax.data.tfds.download import download

SIZE = 5 << 20


class Flaky(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        asked = self.headers.get("Range") if self.server.ranges else None
        start = int(asked[len("bytes=") : -1]) if asked else 0
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", SIZE - start)
        self.send_header("ETag", str(self.server.version))
        self.end_headers()
        return start

    def do_GET(self):
        body = content(self.server.version)[self.do_HEAD() :][: self.server.most]
        self.server.sent += len(body)
        self.wfile.write(body)


def content(version):
    return np.random.default_rng(version).bytes(SIZE)


@pytest.mark.parametrize(
    ("ranges", "version", "sent"), [(True, 0, 3 << 20), (False, 0, SIZE), (True, 1, SIZE)]
)
def test_it_resumes_where_it_safely_can(tmp_path, monkeypatch, ranges, version, sent):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as server:
        vars(server).update(ranges=ranges, version=0, most=2 << 20, sent=0)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address, path = f"http://127.0.0.1:{server.server_port}/a.zip", tmp_path / "a.zip"
        with pytest.raises(OSError):
            download(address, path)
        assert not path.exists()
        vars(server).update(version=version, most=SIZE, sent=0)
        download(address, path)
        server.shutdown()
    assert (list(tmp_path.iterdir()), server.sent) == ([path], sent)
    assert path.read_bytes() == content(version)
