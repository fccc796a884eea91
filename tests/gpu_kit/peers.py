"""PyTorch's side of the timing."""

import functools

import torch
from networks import build

DEVICE = "cuda"


def on_gpu(feeds):
    return {name: torch.from_numpy(x).to(DEVICE) for name, x in feeds.items()}


def through(smelt_run, tensors):
    return torch.from_dlpack(smelt_run(tensors, stream=torch.cuda.current_stream().cuda_stream)[0])


def without_waiting(smelt_run, tensors):
    """PyTorch then waits, as it does for its own."""
    result = through(functools.partial(smelt_run, wait=False), tensors)
    torch.get_device_module(DEVICE).synchronize()
    return result


def contestants(name, precision, tensors):
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True
    kind = torch.float16 if precision == "f16" else torch.float32
    network = build(name).to(DEVICE, kind, memory_format=torch.channels_last)
    inputs = [
        x.to(kind, memory_format=torch.channels_last) if x.is_floating_point() else x
        for x in tensors.values()
    ]

    def complete(function):
        result = function(*inputs)
        torch.get_device_module(DEVICE).synchronize()
        return result

    compiled = functools.partial(torch.compile, network, dynamic=False)
    functions = {
        "eager": network,
        "torch.compile": compiled(options={"freezing": True}),
        "with its graphs": compiled(options={"freezing": True, "triton.cudagraphs": True}),
    }
    return {name: functools.partial(complete, function) for name, function in functions.items()}
