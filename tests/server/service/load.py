"""A bounded load run against one daemon on loopback, for `./dev bench-service`.

It exits with status 1 if any job is wrong, lost or stuck. Speeds are only printed.
"""

import argparse
import collections
import contextlib
import os
import queue
import random
import signal
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from tests import samples
from tests.api import Api, refusal, result_of, state_of
from tests.programs import Daemon, read_proc
from tests.server.service import faulty
from tests.server.service.stalling import StalledCalls

VARIANTS = 8


class Workload:
    """Each job checks its own answer."""

    def __init__(self, api):
        self.recorded = {}  # the state in which each ended, by id
        self.weighty = [samples.weighty_model(seed=i).SerializeToString() for i in range(VARIANTS)]
        self.target = next(b for b in api.call("Describe").catalog.backends if b.name == "cpu")
        self.bundles = [self.bundle(api, i) for i in range(VARIANTS)]
        shares = {self.fresh: 40, self.repeated: 23, self.blob: 4, self.compile: 3, self.bad: 4}
        self.mix = {**shares, self.crash: 1, self.detached: 15, self.dropped: 5, self.cancelled: 5}

    def bundle(self, api, variant):
        target = f"cpu:{self.target.architectures[0]}"
        model = {"text": samples.text_model(variant)}
        result = result_of(api.call("Compile", model=model, target=target, no_cache=True))
        return {file.name: api.content(file) for file in result.files}

    def fresh(self, api, number):
        result = api.optimize(model={"text": samples.text_model(number)})
        samples.assert_optimized_text(result.files[0].data, number)
        return result

    def repeated(self, api, number):
        return self.fresh(api, number % VARIANTS)

    def wait_for_end(self, api, job, number, allowed=("SUCCEEDED",)):
        ended = api.call("WaitJob", id=job)
        self.recorded[job] = state_of(ended)
        assert state_of(ended) in allowed, ended.error
        if state_of(ended) == "SUCCEEDED":
            samples.assert_optimized_text(ended.result.files[0].data, number)

    def detached(self, api, number):
        self.wait_for_end(api, api.submit(**faulty.job(constant=number)), number)

    def dropped(self, api, number):
        call = api.call("Optimize", **faulty.job(constant=number), tracking={"resumable": True})
        job = next(call).job_id
        call.cancel()
        self.wait_for_end(api, job, number)

    def cancelled(self, api, number):
        job = api.call("CancelJob", id=api.submit(**faulty.job(constant=number))).id
        self.wait_for_end(api, job, number, ("SUCCEEDED", "CANCELLED"))

    def compare_with_list(self, api):
        """The faults: jobs that the daemon lists otherwise than they ended, or not at all."""
        listed, token = {}, None
        while token != "":
            page = api.call("ListJobs", page_size=1000, page_token=token)
            listed |= {job.id: state_of(job) for job in page.jobs}
            token = page.next_page_token
        return [f"the list differs: {each}" for each in listed.items() ^ self.recorded.items()]

    def blob(self, api, number):
        seed = number % VARIANTS
        result = api.optimize(model={"blob": api.upload(self.weighty[seed])}, no_cache=True)
        samples.assert_optimized_weighty(api.content(result.files[0]), seed=seed)

    def compile(self, api, number):
        assert self.bundle(api, number % VARIANTS) == self.bundles[number % VARIANTS]

    def bad(self, api, number):
        assert refusal(api.optimize, model={"text": f"junk {number}"})[0] == "INVALID_ARGUMENT"

    def crash(self, api, number):
        assert "'faulty' crashed" in refusal(api.optimize, **faulty.job("segfault", number))[1]


def run_jobs(clients, jobs):
    """Each client takes the next (function, number) in turn. Returns the faults, and the time."""
    idle = queue.SimpleQueue()
    for client in clients:
        idle.put(client)

    def run(job):
        function, number = job
        client = idle.get()
        try:
            function(client, number)
        except (AssertionError, grpc.RpcError) as error:
            return f"{function.__name__} {number}: {error!r}"
        finally:
            idle.put(client)

    start = time.monotonic()
    with ThreadPoolExecutor(len(clients)) as pool:
        faults = list(filter(None, pool.map(run, jobs)))
    return faults, time.monotonic() - start


@contextlib.contextmanager
def disturbed(daemon):
    """Kills a worker twice a second, and reloads every other second."""
    counts, done = collections.Counter(), threading.Event()

    def disturb():
        while not done.wait(0.5):
            for worker in random.sample(workers := daemon.workers(), min(1, len(workers))):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(worker, signal.SIGKILL)
                    counts["workers killed"] += 1
            counts["ticks"] += 1
            if counts["ticks"] % 4 == 1:
                daemon.process.send_signal(signal.SIGHUP)

    thread = threading.Thread(target=disturb)
    thread.start()
    try:
        yield counts
    finally:
        done.set()
        thread.join()


def footprint(daemon):
    def megabytes(pid):
        pages = read_proc(f"/proc/{pid}/statm").split()[1:2]
        return sum(map(int, pages)) * os.sysconf("SC_PAGESIZE") / 1e6

    pid = daemon.process.pid
    workers = sum(map(megabytes, daemon.workers()))
    descriptors = len(os.listdir(f"/proc/{pid}/fd"))
    return f"daemon {megabytes(pid):.0f} MB, {descriptors} descriptors; workers {workers:.0f} MB"


def measure_speed(daemon, clients, workload, first_number):
    count = 2000
    jobs = [(workload.fresh, first_number + i) for i in range(count)]
    faults, seconds = run_jobs(clients, jobs)
    print(f"small uncached Optimize jobs: {count / seconds:.0f} a second; {footprint(daemon)}")

    job, times = {"model": {"text": samples.text_model(first_number)}}, []
    for _ in range(500):
        start = time.perf_counter()
        assert clients[0].optimize(**job).cached
        times.append(time.perf_counter() - start)
    print(f"cache hit: {statistics.median(times) * 1e3:.2f} ms at the median")
    return faults


def measure_beside_stalled_calls(folder, kind):
    """Times a newcomer's whole first job, again and again, while another opens and holds calls."""
    (folder / "tokens").write_text("first first\nsecond second\n")
    with Daemon(folder, "--token-file", folder / "tokens") as daemon, ThreadPoolExecutor() as pool:
        model, times = folder / "m.onnxtxt", []
        job = ("optimize", model, "-o", folder / "out.onnx", "--no-cache")
        with contextlib.closing(StalledCalls(daemon.address, "first", kind, 5000)) as calls:
            opened, after = pool.submit(calls.statuses), 0
            while after < 20:
                after += opened.done()
                samples.save_text(model, len(times))
                start = time.perf_counter()
                daemon.smelt(*job, env={"SMELT_TOKEN": "second"})
                times.append(time.perf_counter() - start)
            samples.assert_optimized_text(folder / "out.onnx", len(times) - 1)
            print(f"beside 5,000 stalled ({kind}): {max(times):.2f} s at worst", footprint(daemon))


def main():
    parser = argparse.ArgumentParser("./dev bench-service", description=__doc__)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--jobs", type=int, default=10_000)
    args = parser.parse_args()

    with (
        tempfile.TemporaryDirectory() as folder,
        Daemon(Path(folder), "--plugin-dir", faulty.folder()) as daemon,
    ):
        clients = [Api(daemon.address) for _ in range(args.clients)]
        workload = Workload(clients[0])
        faults = measure_speed(daemon, clients, workload, first_number=args.jobs)

        kinds = random.Random(0).choices(list(workload.mix), workload.mix.values(), k=args.jobs)
        jobs, step, killed = list(zip(kinds, range(args.jobs), strict=True)), args.jobs // 5 or 1, 0
        for start in range(0, args.jobs, step):
            with disturbed(daemon) as counts:
                found, seconds = run_jobs(clients, jobs[start : start + step])
            faults += found
            killed += counts["workers killed"]
            print(f"{start + step:6} mixed jobs ({seconds:.1f} s): {footprint(daemon)}", flush=True)
        faults += workload.compare_with_list(clients[0])
        gauges = (f"smelt_jobs_{state}" for state in ("queued", "running", "unattended"))
        faults += [f"{name} is not 0" for name in gauges if daemon.metrics()[name]]
        print("jobs with records:", dict(collections.Counter(workload.recorded.values())))
        for client in clients:
            client.channel.close()
        time.sleep(2)  # the daemon returns free memory once a second
        print(f"with the clients gone: {footprint(daemon)}")
        reloads = len(daemon.events("reloaded"))
        print(
            f"{killed} workers killed, {reloads} reloads, {len(faults)} wrong, lost or stuck jobs"
        )
    for kind in ("upload", "job", "reflection", "health"):
        with tempfile.TemporaryDirectory() as folder:
            measure_beside_stalled_calls(Path(folder), kind)
    print(*faults[:10], sep="\n", end="")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
