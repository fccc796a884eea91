"""Checks against other programs. `./dev test-deploy` installs those, and runs only this folder."""

import contextlib
import os
import socket
import subprocess

import pytest

from tests.programs import http_get, wait_for


def answers(url):
    with contextlib.suppress(OSError):
        http_get(url)
        return True
    return False


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture
def start_server(tmp_path):
    """start_server(words, ready_path) gives its address and process. "{}" is a free address."""
    processes = []

    def start(words, ready_path, env=None):
        address = free_address()
        command = [str(word).replace("{}", address) for word in words]
        with (tmp_path / f"{words[0]}.log").open("w") as log:
            environment = {**os.environ, **(env or {})}
            processes.append(subprocess.Popen(command, stdout=log, stderr=log, env=environment))
        wait_for(lambda: answers(f"http://{address}{ready_path}"))
        return address, processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
