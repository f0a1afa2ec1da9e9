"""Whether PyTorch works on a GPU or on the CPU."""

import warnings
from typing import Literal, NamedTuple

import torch

from ...protocol.errors import EdgewitError


class Processor(NamedTuple):
    """`warning` says why a GPU that is there goes unused."""

    name: Literal["cpu", "cuda"]
    warning: str | None = None


def choose_processor(cuda: bool | None) -> Processor:
    """True insists on CUDA, False on the CPU, and None takes a GPU if it works."""
    if cuda is False:
        return Processor("cpu")
    if not torch.cuda.is_available():
        if cuda:
            raise EdgewitError("PyTorch finds no CUDA device. Install a CUDA build of torch, or use the CPU.")
        return Processor("cpu")
    cause = _why_cuda_fails()
    if cause is None:
        return Processor("cuda")
    problem = f"PyTorch {torch.__version__} cannot run on this GPU ({cause})"
    if cuda:
        raise EdgewitError(f"{problem}. Install a build of torch that supports it, or use the CPU.")
    return Processor("cpu", f"{problem}, so the CPU is used. For the GPU, install a build that supports it.")


def _why_cuda_fails() -> str | None:
    """`is_available` is true of a GPU that this build has no kernels for, so only running one tells."""
    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(2, 2, device="cuda")
            (ones @ ones).sum().item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition("\n")[0]
    return None
