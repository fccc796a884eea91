"""Takes the CLI's arguments and calls the daemon itself, which saves starting a program."""

import argparse
from pathlib import Path
from subprocess import CompletedProcess

import grpc

from tests.api import Api, result_of

PARSER = argparse.ArgumentParser()
PARSER.add_argument("source", type=Path)
PARSER.add_argument("-o", type=Path)
PARSER.add_argument("-O")
PARSER.add_argument("--target")
for flag in ("--option", "--disable"):
    PARSER.add_argument(flag, action="append", default=[])
for flag in ("--no-cache", "-q"):
    PARSER.add_argument(flag, action="store_true")


class DirectSmelt:
    def __init__(self, address):
        self.api = Api(address)

    def __call__(self, command, *arguments, status):
        flags = PARSER.parse_args(map(str, arguments))
        options = {
            "level": f"O{flags.O}",
            "options": dict(option.split("=") for option in flags.option),
            "disable": flags.disable,
        }
        request = {
            "model": {"blob": self.api.upload(flags.source.read_bytes())},
            "options": options,
        }
        if command == "compile":
            request["target"] = flags.target
        try:
            result = result_of(self.api.call(command.title(), **request, no_cache=flags.no_cache))
        except grpc.RpcError as error:
            return CompletedProcess(arguments, 1, stderr=error.details())
        for file in result.files:
            path = flags.o / file.name if command == "compile" else flags.o
            path.parent.mkdir(exist_ok=True)
            path.unlink(missing_ok=True)  # a loaded module's file must not change
            path.write_bytes(self.api.content(file))
        return CompletedProcess(arguments, 0)
