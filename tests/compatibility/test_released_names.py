"""Every name in released.txt still exists. Run as a module, for a release, it adds the new ones."""

import inspect
import json
import re
import tempfile
import typing
from pathlib import Path

import smelt
from google.protobuf import descriptor_pb2
from smelt._options import CompileOptions, OptimizeOptions

from tests.api import Api
from tests.programs import ROOT, Daemon, run_program

RELEASED = Path(__file__).parent / "released.txt"
MADE_BY_USERS = (smelt.Client, smelt.Model)


def flags(*command):
    text = run_program(*command, "--help").stdout.partition("\nExamples:")[0]
    for spellings in re.findall(r"^ {2,10}(-\w\b,? *)?(--[\w-]+)?", text, re.MULTILINE):
        yield from (f"flag {' '.join(command)} {s.strip(', ')}" for s in spellings if s)
    yield from (f"variable {name}" for name in re.findall(r"\bSMELTD?_\w+", text))
    for name in re.findall(r"^  (\w+)", text.partition("SUBCOMMANDS:")[2], re.MULTILINE):
        yield from flags(*command, name)


def enum_values(enums):
    return (f"proto {e.full_name}.{v.name} = {v.number}" for e in enums for v in e.values)


def fields(messages):
    for message in messages:
        yield from fields(message.nested_types)
        yield from enum_values(message.enum_types)
        for field in message.fields:
            named = field.message_type or field.enum_type
            scalar = descriptor_pb2.FieldDescriptorProto.Type.Name(field.type)
            kind = ("repeated " if field.is_repeated else "") + (named.name if named else scalar)
            yield f"proto {field.full_name} = {field.number}: {kind}"


def protos(file):
    yield from fields(file.message_types_by_name.values())
    yield from enum_values(file.enum_types_by_name.values())
    for service in file.services_by_name.values():
        for rpc in service.methods:
            request = "stream " * rpc.client_streaming + rpc.input_type.name
            response = "stream " * rpc.server_streaming + rpc.output_type.name
            yield f"rpc {rpc.full_name}({request}) {response}"


def python(name, thing):
    yield f"python {name}"
    if inspect.isfunction(thing):
        for place, parameter in enumerate(inspect.signature(thing).parameters.values()):
            is_positional = parameter.kind == parameter.POSITIONAL_OR_KEYWORD
            yield f"python {name}({parameter.name})" + (f" at {place}" if is_positional else "")
    elif inspect.isclass(thing):
        for member, value in vars(thing).items():
            if not member.startswith("_") or (member == "__init__" and thing in MADE_BY_USERS):
                yield from python(f"{name}.{member}", value)


def pipeline_names(catalog):
    for kind, key in (("pipeline", "pipelines"), ("backend", "backends"), ("pass", "passes")):
        for info in catalog[key]:
            yield f"{kind} {info['name']}"
            yield from (f"option {info['name']}.{o['name']}" for o in info.get("options", ()))


def current_names(daemon):
    names = {*flags("smelt"), *flags("smeltd")}
    pool = Api(daemon.address).pool
    for file in (ROOT / "proto").rglob("*.proto"):
        names.update(protos(pool.FindFileByName(str(file.relative_to(ROOT / "proto")))))
    for name in smelt.__all__:
        names.update(python(f"smelt.{name}", getattr(smelt, name)))
    for job, options in (("optimize", OptimizeOptions), ("compile", CompileOptions)):
        names.update(f"python smelt.{job}({key})" for key in typing.get_type_hints(options))
    names.update(pipeline_names(json.loads(daemon.smelt("describe", "--json").stdout)["catalog"]))
    # A daemon shows a metric with labels only after its first sample.
    metrics = re.findall(r'"(smelt_\w+)"', (ROOT / "server/service/metrics.cc").read_text())
    return names | {f"metric {name}" for name in metrics}


def released_names():
    return set(RELEASED.read_text().splitlines())


def test_no_released_name_has_gone(daemon):
    assert released_names()
    assert released_names() - current_names(daemon) == set()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder)) as running:
        every = released_names() | current_names(running)
    RELEASED.write_text("".join(f"{name}\n" for name in sorted(every)))
