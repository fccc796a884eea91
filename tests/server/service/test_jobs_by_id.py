"""The service Jobs: on one daemon, on two that share a store, and after a restart."""

import signal
import time

import pytest

from tests import samples
from tests.api import Api, refusal, result_of, state_of
from tests.programs import is_running, wait_for
from tests.server.service import faulty

RESUMABLE = {"tracking": {"resumable": True}}


@pytest.fixture
def pair(start_faulty, tmp_path):
    """Starts two daemons on one store."""
    return lambda *flags: [start_faulty("--store", tmp_path / "store", *flags) for _ in range(2)]


@pytest.fixture
def tokens(tmp_path):
    (tmp_path / "tokens").write_text("ann a\nbob b\nroot r\n")
    return "--token-file", tmp_path / "tokens", "--admin", "root"


def ids(api, **fields):
    return [job.id for job in api.call("ListJobs", **fields).jobs]


def test_a_detached_job_is_watched_and_fetched_from_another_daemon(pair, gate):
    own, other = (Api(daemon.address) for daemon in pair())
    job = own.submit(**gate.job(7), tracking={"label": "seven"})
    gate.wait_for_job()
    for api in (own, other):
        watch = api.call("WatchJob", id=job)
        now = next(each for each in watch if each.progress.task)
        assert (state_of(now), now.done, now.label, now.detached) == ("RUNNING", 0, "seven", 1)
        watch.cancel()
    watch = other.call("WatchJob", id=job)
    gate.open()
    *_, last = watch
    assert (state_of(last), last.done, last.HasField("error")) == ("SUCCEEDED", True, False)
    samples.assert_optimized_text(last.result.files[0].data, 7)
    assert str(own.call("GetJob", id=job)) == str(last)
    assert last.expire_time.seconds - last.end_time.seconds == 86400


def test_waiting_ends_at_its_timeout_and_cancels_nothing(start_faulty, gate):
    api = Api(start_faulty().address)
    job = api.submit(**gate.job())
    assert not api.methods["WaitJob"]({"id": job, "timeout": {"nanos": 10**8}}).done
    assert refusal(api.call, "WaitJob", id=job, timeout=0.2)[0] == "DEADLINE_EXCEEDED"
    gate.open()
    assert state_of(api.call("WaitJob", id=job)) == "SUCCEEDED"


def test_a_failure_and_a_cached_result_are_kept_too(start_faulty):
    api = Api(start_faulty().address)
    failed = api.call("WaitJob", id=api.submit(**faulty.job("throw")))
    assert (state_of(failed), failed.error.code) == ("FAILED", 13)
    assert "out of ideas" in failed.result.failure.message

    api.optimize(**faulty.job(constant=3))
    at_once = api.call("SubmitJob", optimize=faulty.job(constant=3))
    assert (at_once.done, at_once.result.cached) == (True, True)
    assert api.call("GetJob", id=at_once.id) == at_once


def test_a_request_that_is_wrong_makes_no_job(start_faulty):
    api = Api(start_faulty().address)
    assert refusal(api.call, "SubmitJob")[0] == "INVALID_ARGUMENT"
    assert refusal(api.submit, model={"blob": {"sha256": "0" * 64, "size": 9}})[0] == "NOT_FOUND"
    assert (
        refusal(api.submit, **faulty.job(), tracking={"label": "x" * 257})[0] == "INVALID_ARGUMENT"
    )
    assert ids(api) == []
    for method in ("GetJob", "WaitJob", "CancelJob", "DeleteJob"):
        for name in ("", "0" * 20, "../" * 6 + "v1"):
            assert refusal(api.call, method, id=name)[0] == "NOT_FOUND"
    assert refusal(api.call, "ListJobs", page_token="x")[0] == "INVALID_ARGUMENT"


def test_places_in_the_queue_are_the_order_in_which_jobs_start(start_faulty, gate, tokens):
    daemon = start_faulty("--workers", 1, *tokens)
    ann, bob, root = (Api(daemon.address, token) for token in "abr")
    ann.submit(**gate.job(0))
    gate.wait_for_job()
    for number, api in enumerate((ann, ann, ann, bob, bob), 1):
        api.submit(**faulty.job(constant=number))
    queued = [job for job in root.call("ListJobs").jobs if state_of(job) == "QUEUED"]
    queued.sort(key=lambda job: job.progress.queue_position)
    assert [job.progress.queue_position for job in queued] == [1, 2, 3, 4, 5]
    assert [job.identity for job in queued] == ["bob", "ann", "bob", "ann", "ann"]

    call = bob.call("Optimize", **faulty.job(constant=9))
    assert next(call).progress.queue_position == 5
    call.cancel()
    wait_for(lambda: daemon.events("job"))
    gate.open()
    wait_for(lambda: len(daemon.events("job")) == 7)
    assert [entry["job_id"] for entry in daemon.events("job")[2:]] == [job.id for job in queued]


@pytest.mark.parametrize("through", [0, 1])
def test_cancelling_by_id_ends_the_worker_and_the_call(pair, gate, through):
    daemons = pair()
    call = Api(daemons[0].address).call("Optimize", **gate.job(), **RESUMABLE)
    job, worker = next(call).job_id, gate.wait_for_job()
    api = Api(daemons[through].address)
    api.call("CancelJob", id=job)
    assert state_of(api.call("WaitJob", id=job)) == "CANCELLED"
    assert refusal(result_of, call) == ("CANCELLED", "the job was cancelled")
    wait_for(lambda: not is_running(worker))


def test_cancelling_one_of_two_equal_jobs_leaves_the_other(start_faulty, gate):
    api = Api(start_faulty().address)
    first, second = api.submit(**gate.job()), api.submit(**gate.job())
    gate.wait_for_job()
    assert state_of(api.call("CancelJob", id=first)) == "CANCELLED"
    gate.open()
    assert state_of(api.call("WaitJob", id=second)) == "SUCCEEDED"
    assert (api.state(first), len(gate.entered())) == ("CANCELLED", 1)
    assert state_of(api.call("CancelJob", id=second)) == "SUCCEEDED"


@pytest.mark.parametrize("through", [0, 1])
def test_a_resumable_job_lasts_while_it_is_watched_and_then_for_the_grace(pair, gate, through):
    daemons = pair("--grace-seconds", 2)
    call = Api(daemons[0].address).call("Optimize", **gate.job(), **RESUMABLE)
    job, worker = next(call).job_id, gate.wait_for_job()
    api = Api(daemons[through].address)
    call.cancel()
    wait_for(lambda: daemons[0].metrics()["smelt_jobs_unattended"] == 1)
    assert not api.methods["WaitJob"]({"id": job, "timeout": {"seconds": 4}}).done
    wait_for(lambda: not is_running(worker))
    ended = api.call("GetJob", id=job)
    assert (state_of(ended), ended.error.code) == ("ABANDONED", 10)
    assert daemons[0].metrics()["smelt_jobs_unattended"] == 0


def test_a_deadline_ends_a_resumable_job(start_faulty, gate):
    api = Api(start_faulty().address)
    call = api.call("Optimize", **gate.job(), **RESUMABLE, timeout=1)
    job = next(call).job_id
    assert state_of(api.call("WaitJob", id=job, timeout=20)) == "CANCELLED"
    wait_for(lambda: not any(map(is_running, gate.entered())))


def test_an_identity_sees_its_own_jobs_and_an_admin_all_without_their_files(pair, gate, tokens):
    daemons = pair(*tokens)
    ann = Api(daemons[0].address, "a")
    done = ann.call("WaitJob", id=ann.submit(**faulty.job())).id
    running = ann.submit(**gate.job())
    for daemon in daemons:
        bob, root = Api(daemon.address, "b"), Api(daemon.address, "r")
        assert (ids(bob), ids(root), ids(Api(daemon.address, "a"))) == ([], *[[running, done]] * 2)
        for job in (done, running):
            for method in ("GetJob", "WaitJob", "CancelJob", "DeleteJob"):
                assert refusal(bob.call, method, id=job)[0] == "NOT_FOUND"
            assert refusal(list, bob.call("WatchJob", id=job))[0] == "NOT_FOUND"
        seen = root.call("WaitJob", id=done)
        assert (seen.identity, seen.done, seen.HasField("result")) == ("ann", True, False)
    root.call("CancelJob", id=running)
    assert state_of(ann.call("WaitJob", id=running)) == "CANCELLED"


def test_pages_list_every_job_once_and_a_deleted_one_is_gone(start_faulty, gate):
    api = Api(start_faulty().address)
    made = [api.submit(**faulty.job(constant=number)) for number in range(6)]
    running = api.submit(**gate.job())
    assert refusal(api.call, "DeleteJob", id=running)[0] == "FAILED_PRECONDITION"
    api.call("DeleteJob", id=api.call("WaitJob", id=made.pop(2)).id)
    listed, token = [], ""
    for _ in range(3):
        page = api.call("ListJobs", page_size=2, page_token=token)
        listed, token = [*listed, *page.jobs], page.next_page_token
    assert ([job.id for job in listed], token) == ([running, *reversed(made)], "")
    assert not any(job.HasField("result") for job in listed)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_after_a_restart_a_job_is_known_or_lost(start_faulty, gate, tmp_path, ending):
    flags = ("--store", tmp_path / "store", "--workers", 1, "--drain-seconds", 1)
    first = start_faulty(*flags)
    api = Api(first.address)
    done = api.call("WaitJob", id=api.submit(**faulty.job(constant=4))).id
    unfinished = [api.submit(**gate.job(number)) for number in range(2)]
    gate.wait_for_job()
    first.process.send_signal(ending)
    first.process.wait()

    api = Api(start_faulty(*flags).address)
    samples.assert_optimized_text(api.call("GetJob", id=done).result.files[0].data, 4)
    for job in unfinished:
        lost = api.call("GetJob", id=job)
        assert (state_of(lost), lost.done, lost.error.code) == ("LOST", True, 10)


def test_a_daemon_that_drains_finishes_its_detached_jobs(pair, gate):
    first, second = pair()
    api = Api(first.address)
    job = api.submit(**gate.job())
    gate.wait_for_job()
    first.process.terminate()
    wait_for(lambda: first.events("draining"))
    assert refusal(api.submit, **faulty.job())[0] == "UNAVAILABLE"
    time.sleep(1.5)  # past its wait for further calls
    assert api.state(job) == "RUNNING"
    gate.open()
    assert first.process.wait(30) == 0
    assert Api(second.address).state(job) == "SUCCEEDED"


@pytest.mark.parametrize("constants", [(1, 2, 3), (1, 1, 1)])
def test_detached_jobs_count_toward_the_quota(start_faulty, gate, constants):
    api = Api(start_faulty("--max-jobs-per-identity", 2).address)
    first, _ = (api.submit(**gate.job(constant)) for constant in constants[:2])
    code, message = refusal(api.submit, **gate.job(constants[2]))
    assert (code, "limit of 2 jobs" in message) == ("RESOURCE_EXHAUSTED", True)
    api.call("CancelJob", id=first)
    api.submit(**gate.job(constants[2]))


def test_records_count_toward_the_quota_of_bytes(start_faulty):
    api = Api(start_faulty("--max-bytes-per-identity", 40_000).address)
    api.optimize(**faulty.job())
    code, message = refusal(lambda: [api.submit(**faulty.job()) for _ in range(20)])
    assert (code, "quota" in message) == ("RESOURCE_EXHAUSTED", True)


def test_records_expire_but_not_while_their_jobs_run(start_faulty, gate):
    daemon = start_faulty("--record-seconds", 1)
    api = Api(daemon.address)
    running, done = api.submit(**gate.job()), api.submit(**faulty.job())
    wait_for(lambda: not list(daemon.store.glob(f"v1/owners/*/jobs/{done}")))
    assert refusal(api.state, done)[0] == "NOT_FOUND"
    assert ids(api) == [path.name for path in daemon.store.glob("v1/owners/*/jobs/*")] == [running]


def test_the_input_of_a_queued_job_is_not_evicted(start_faulty, gate):
    daemon = start_faulty("--workers", 1, "--store-capacity", 1, "--lease-seconds", 3)
    api = Api(daemon.address)
    api.submit(**gate.job())
    job = api.submit(model={"blob": api.upload(samples.weighty_model().SerializeToString())})
    unused = api.upload(b"unused")
    wait_for(lambda: not list(daemon.store.glob(f"v1/owners/*/blobs/{unused['sha256']}")))
    gate.open()
    samples.assert_optimized_weighty(api.content(api.call("WaitJob", id=job).result.files[0]))
