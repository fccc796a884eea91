"""Drives the plugin in this folder."""

from tests.programs import ROOT, wait_for
from tests.samples import text_model


def folder(version=1):
    return ROOT / "build" / "tests" / f"faulty_{version}"


def job(how="", constant=1, gate=""):
    """The fields of an Optimize request."""
    options = {"misbehave.how": how, "misbehave.gate": str(gate)}
    return {"model": {"text": text_model(constant)}, "options": {"options": options}}


class Gate:
    """Holds jobs inside their workers until it is opened."""

    def __init__(self, path):
        self.path = path
        self.flags = ("--option", "misbehave.how=wait", "--option", f"misbehave.gate={path}")

    def job(self, constant=1):
        return job("wait", constant, self.path)

    def entered(self):
        """The process id of the worker of each job that has reached the gate."""
        log = self.path.with_suffix(".entered")
        return [int(pid) for pid in log.read_text().split()] if log.exists() else []

    def wait_for_job(self, number=1):
        wait_for(lambda: len(self.entered()) >= number)
        return self.entered()[number - 1]

    def open(self):
        self.path.touch()
