"""A gRPC client that learns Smelt's API by reflection, as an outsider's tools would."""

import hashlib

import grpc
from google.protobuf import descriptor_pool, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

CHUNK = 1 << 20


def blob_of(data):
    return {"sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}


def refusal(call, *args, **fields):
    """The name of the status that the call fails with, and its message."""
    try:
        call(*args, **fields)
    except grpc.RpcError as error:
        return error.code().name, error.details()
    raise AssertionError("the call succeeded")


def result_of(events):
    return list(events)[-1].result


def state_of(job):
    return job.State.Name(job.state)


class Api:
    def __init__(self, address, token=None):
        self.channel = grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)])
        self.metadata = [("authorization", f"Bearer {token}")] if token else []
        self.methods = {}
        self.pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(self.channel))
        for service in ("Optimizer", "Jobs", "Blobs", "Admin"):
            for method in self.pool.FindServiceByName(f"smelt.v1.{service}").methods:
                self.methods[method.name] = self._bind(method)

    def _bind(self, method):
        request = message_factory.GetMessageClass(method.input_type)
        response = message_factory.GetMessageClass(method.output_type)
        sides = (method.client_streaming, method.server_streaming)
        kind = "_".join("stream" if streams else "unary" for streams in sides)
        return getattr(self.channel, kind)(
            f"/{method.containing_service.full_name}/{method.name}",
            lambda fields: request(**fields).SerializeToString(),
            response.FromString,
        )

    def call(self, method, timeout=60, **fields):
        """A job's call returns at once, and its events are then read from what it returns."""
        return self.methods[method](fields, timeout=timeout, metadata=self.metadata)

    def optimize(self, **fields):
        return result_of(self.call("Optimize", **fields))

    def submit(self, **fields):
        """The id of a detached Optimize job."""
        return self.call("SubmitJob", optimize=fields).id

    def state(self, id):
        return state_of(self.call("GetJob", id=id))

    def missing(self, *blobs):
        """The offset to upload from, by digest."""
        response = self.call("FindMissing", blobs=blobs)
        return {missing.blob.sha256: missing.offset for missing in response.missing}

    def upload(self, data, blob=None, **first):
        blob = blob or blob_of(data)
        chunks = ({"data": data[i : i + CHUNK]} for i in range(0, len(data), CHUNK))
        self.methods["Upload"](iter([{"blob": blob, **first}, *chunks]), metadata=self.metadata)
        return blob

    def download(self, blob, **fields):
        return b"".join(chunk.data for chunk in self.call("Download", blob=blob, **fields))

    def content(self, file):
        blob = {"sha256": file.blob.sha256, "size": file.blob.size}
        return self.download(blob) if file.HasField("blob") else file.data
