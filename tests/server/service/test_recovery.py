"""The client gets its result although connections drop, blobs go and the server restarts."""

import contextlib
import select
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor

from tests import samples
from tests.programs import run_smelt
from tests.server.service import faulty


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        host, port = self.server.target.split(":")
        with contextlib.suppress(OSError), socket.create_connection((host, port)) as upstream:
            other_end = {self.request: upstream, upstream: self.request}
            room = self.server.bytes_per_connection
            while room > 0:
                source = select.select(list(other_end), [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                other_end[source].sendall(data)
                room -= len(data)
            self.server.cuts += 1


@contextlib.contextmanager
def flaky_proxy(target, bytes_per_connection):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.target, proxy.bytes_per_connection, proxy.cuts = target, bytes_per_connection, 0
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


def test_transfers_resume_over_connections_too_short_for_a_whole_file(daemon, tmp_path):
    model, out = samples.save_weighty(tmp_path / "m.onnx", 12, seed=5), tmp_path / "out.onnx"
    with flaky_proxy(daemon.address, 5 << 20) as proxy:
        run_smelt("optimize", model, "-o", out, "--server", f"127.0.0.1:{proxy.server_address[1]}")
    assert proxy.cuts >= 4
    samples.assert_optimized_weighty(out, 12, seed=5)


def test_a_job_survives_a_restart_that_loses_the_store(start_faulty, gate, tmp_path):
    address = f"unix:{tmp_path / 's'}"
    first = start_faulty("--listen", address)
    model, out = samples.save_weighty(tmp_path / "m.onnx"), tmp_path / "out.onnx"
    with ThreadPoolExecutor() as pool:
        job = pool.submit(first.smelt, "optimize", model, "-o", out, *gate.flags)
        gate.wait_for_job()
        first.kill()
        gate.open()
        second = start_faulty("--listen", address)
        job.result()
    samples.assert_optimized_weighty(out)
    assert [entry["code"] for entry in second.events("job")] == ["NOT_FOUND", "OK"]


def test_a_model_that_changes_under_a_private_daemon_poisons_no_cache(gate, tmp_path):
    model, out = samples.save_weighty(tmp_path / "m.onnx", seed=1), tmp_path / "out.onnx"
    words = ["optimize", model, "-o", out, "--plugin-dir", faulty.folder(), *gate.flags]
    with ThreadPoolExecutor() as pool:
        job = pool.submit(run_smelt, *words)
        gate.wait_for_job()
        samples.save_weighty(model, seed=2)
        gate.open()
        job.result()
    samples.assert_optimized_weighty(out, seed=2)

    samples.save_weighty(model, seed=1)
    run_smelt(*words)
    samples.assert_optimized_weighty(out, seed=1)


def test_a_server_that_is_not_there_is_named(tmp_path):
    address = f"unix:{tmp_path / 'none'}"
    done = run_smelt("describe", "--server", address, "--retry-seconds", 0, status=1)
    assert f"the server at {address} is unavailable" in done.stderr
