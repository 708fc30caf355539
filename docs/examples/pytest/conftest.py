"""Lets Triton launch kernels without PyTorch. A project that uses PyTorch needs none of this."""

import ctypes
import os
from collections.abc import Callable, Sequence

import pytest
import triton
import triton.language as tl
from triton.backends.amd.driver import HIPDriver, HIPLauncher, HIPUtils


class Driver(HIPDriver):
    """Device 0 and its default stream, which Triton's own driver asks PyTorch for."""

    def __init__(self) -> None:
        self.utils, self.launcher_cls = HIPUtils(), HIPLauncher

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0


class Array:
    """32-bit integers in memory that the host and the GPU share."""

    dtype = tl.int32

    def __init__(self, hip: ctypes.CDLL, values: Sequence[int]) -> None:
        pointer = ctypes.POINTER(ctypes.c_int32 * len(values))()
        assert hip.hipHostMalloc(ctypes.byref(pointer), ctypes.c_size_t(4 * len(values)), 0) == 0
        self.hip, self.values = hip, pointer.contents
        self.values[:] = list(values)

    def data_ptr(self) -> int:
        return ctypes.addressof(self.values)

    def tolist(self) -> list[int]:
        assert self.hip.hipDeviceSynchronize() == 0
        return list(self.values)


@pytest.fixture(scope="session")
def array() -> Callable[[Sequence[int]], Array]:
    hip = ctypes.CDLL(os.environ["TRITON_LIBHIP_PATH"])
    triton.runtime.driver.set_active(Driver())
    return lambda values: Array(hip, values)
