from typing import Any

import triton
import triton.language as tl


@triton.jit
def total(source: tl.tensor, result: tl.tensor, size: tl.constexpr) -> None:
    tl.store(result, tl.sum(tl.load(source + tl.arange(0, size))))


@triton.jit
def reverse_in_place(data: tl.tensor, size: tl.constexpr) -> None:
    index = tl.arange(0, size)
    values = tl.load(data + size - 1 - index)
    tl.store(data + index, values)


def test_total(array: Any) -> None:
    result = array([0])
    total[(1,)](array(range(1024)), result, 1024)
    assert result.tolist() == [sum(range(1024))]


def test_reverse_in_place(array: Any) -> None:
    data = array(range(256))
    reverse_in_place[(1,)](data, 256)
    assert data.tolist() == list(reversed(range(256)))
