"""CuPy, PyTorch and other producers on a GPU: memory, streams and graphs."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import assert_same
from tests.processes import run_script
from tests.producers import OnlyCudaInterface, OnlyDLPack

if "cuda" in nd.unavailable():
    pytest.skip("needs an NVIDIA GPU", allow_module_level=True)
torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")

N = 1 << 16
REPEATS = 4  # enough to reach the recorded path
DELAY_CYCLES = 20_000_000


@nd.kernel
def double(i, out, x):
    out[i] = 2 * x[i]


@nd.kernel
def double_late(i, out, x):
    """Reads `x` only after a delay, so that memory which is reused too soon shows."""
    at = i
    for _ in range(100_000):
        at = at * 6364136223846793005 + 1442695040888963407
    out[i] = 2 * x[i + (at == 7)]


class Torch:
    stream, on, to_numpy = torch.cuda.Stream, torch.cuda.stream, lambda x: x.cpu().numpy()

    def late(value):
        """An array whose values are written only after a delay on the current stream."""
        x = torch.zeros(N, device="cuda")
        torch.cuda._sleep(DELAY_CYCLES)
        return x.add_(value)

    def full(value):
        return torch.full((N,), float(value), device="cuda")


class CuPy:
    on, to_numpy = lambda stream: stream, cupy.asnumpy

    def stream():
        return cupy.cuda.Stream(non_blocking=True)

    def late(value):
        x = CuPy.full(0)
        with torch.cuda.stream(torch.cuda.ExternalStream(cupy.cuda.get_current_stream().ptr)):
            torch.cuda._sleep(DELAY_CYCLES)
        x += value
        return x

    def full(value):
        return cupy.full(N, value, "f4")


libraries = pytest.mark.parametrize("library", [Torch, CuPy])
PRODUCERS = {
    "CuPy": cupy.asarray,
    "PyTorch": lambda host: torch.tensor(host, device="cuda"),
    "DLPack": lambda host: OnlyDLPack(cupy.asarray(host)),
    "DLPack of PyTorch": lambda host: OnlyDLPack(torch.tensor(host, device="cuda")),
    "CUDA array interface": lambda host: OnlyCudaInterface(cupy.asarray(host)),
}


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "float16", "float64", "complex64"])
@pytest.mark.parametrize("producer", PRODUCERS)
def test_arrays_are_used_in_place(producer, dtype):
    move = nd.kernel(lambda i, j, x: x[i, j])
    for k in range(REPEATS):
        host = (np.arange(12).reshape(3, 4) % (k + 2)).astype(dtype)
        x = PRODUCERS[producer](host)
        assert_same(move[3, 4](x), host)
    nd.asarray(x)[0] = 1
    host[0] = 1
    assert_same(x, host)


def test_views_keep_their_strides():
    @nd.kernel
    def element(i, j, x):
        return x[i, j]

    host = np.arange(48.0).reshape(6, 8)
    for cut in (np.s_[1:4, 2:6], np.s_[::2, ::2], np.s_[2::-1, :3:-1]):
        x = cupy.asarray(host)[cut]
        for each in (x, OnlyCudaInterface(x)):
            assert_same(element[3, 4](each), host[cut])
    tensor = torch.tensor(host, device="cuda")
    for _ in range(REPEATS):
        assert_same(element[6, 6](tensor.T[:6]), host.T[:6])
        assert_same(element[6, 6](tensor[:, :6]), host[:, :6])
        assert_same(element[6, 6](tensor[0, :6].expand(6, 6)), np.broadcast_to(host[0, :6], (6, 6)))
    assert_same(nd.kernel(lambda i, x, s: len(x) + s[()])[1](tensor[:0], tensor.sum()), [host.sum()])


def test_records_and_read_only_flags_come_through_the_cuda_array_interface():
    host = np.array([(1, 2.5), (3, 4.5)], np.dtype([("id", "i1"), ("x", "f8")], align=True))
    assert_same(
        nd.kernel(lambda i, p: p[i]["x"])[2](OnlyCudaInterface(nd.asarray(host, device="cuda"))), host["x"]
    )
    frozen = OnlyCudaInterface(cupy.zeros(2))
    frozen.__cuda_array_interface__["data"] = frozen.array.data.ptr, True
    with pytest.raises(ValueError, match="read-only"):
        double[2](frozen, frozen)


@pytest.mark.parametrize("take", [cupy.asarray, cupy.from_dlpack, torch.from_dlpack, torch.as_tensor])
def test_other_libraries_take_a_view_and_keep_it_alive(take):
    ours = nd.asarray(np.arange(12.0).reshape(3, 4), device="cuda")
    theirs = take(ours[:, 1:3].T, **({"device": "cuda"} if take is torch.as_tensor else {}))
    theirs[0, 0] = -1
    assert ours[0, 1] == -1
    del ours
    gc.collect()
    nd.zeros((3, 4), device="cuda")
    assert theirs.tolist() == [[-1, 5, 9], [2, 6, 10]]


@libraries
def test_a_consumer_on_a_side_stream_waits_for_the_kernel(library):
    x, out = nd.full(N, 3, "f4", device="cuda"), nd.zeros(N, "f4", device="cuda")
    double_late[N](out, x)
    with library.on(library.stream()):
        assert_same(
            library.to_numpy((torch if library is Torch else cupy).from_dlpack(out) + 1), np.full(N, 7, "f4")
        )


@libraries
def test_launches_follow_the_current_stream_and_temporaries_may_be_dropped(library):
    for stream in (library.stream(), library.stream()):
        with library.on(stream):
            outputs = [library.full(0) for _ in range(REPEATS)]
            for k, out in enumerate(outputs):
                double_late[N](out, library.late(k))
                library.full(-1)
            assert [library.to_numpy(out).tolist() for out in outputs] == [
                [2 * k] * N for k in range(REPEATS)
            ]


def test_mixed_streams_are_joined_both_ways():
    @nd.kernel
    def add(i, out, a, b):
        out[i] = a[i] + b[i]

    ours = nd.zeros(N, "f4", device="cuda")
    with Torch.on(Torch.stream()), CuPy.stream():
        for k in range(REPEATS):
            add[N](ours, Torch.late(k), CuPy.late(10))
            assert_same(ours, np.full(N, k + 10, "f4"))
            double_late[N](tensor := Torch.full(0), CuPy.late(k))
            CuPy.full(-1)
            double_late[N](array := CuPy.full(0), tensor)
            assert (array == 4 * k).all()


@libraries
def test_returned_arrays_and_copies_wait_for_a_side_stream(library):
    with library.on(library.stream()):
        for k in range(REPEATS):
            assert_same(nd.kernel(lambda i, x: x[i])[N](library.late(k)), np.full(N, k, "f4"))
            assert_same(library.late(k), np.full(N, k, "f4"))
            out = nd.empty(N, "f4", device="cuda")
            double_late[N](out, nd.asarray(library.late(k)))
            library.full(-1)
            assert_same(out, np.full(N, 2 * k, "f4"))


@libraries
def test_algorithms_wait_for_a_side_stream_and_it_waits_for_them(library):
    with library.on(library.stream()):
        for k in range(REPEATS):
            assert nd.sum(library.late(k)) == k * N
            assert nd.sort(library.late(k))[-1] == k
            nd.inclusive_scan(library.late(k), out=(out := library.full(-1)))
            assert library.to_numpy(out)[-1] == k * N


@pytest.mark.parametrize("protocol", [OnlyDLPack, OnlyCudaInterface])
def test_an_unknown_producer_is_waited_for_and_kept_until_the_work_ends(protocol):
    out = nd.zeros(N, "f4", device="cuda")
    with CuPy.stream():
        for k in range(REPEATS):
            x = CuPy.late(k)
            double_late[N](out, protocol(x))
            alive = weakref.ref(x)
            del x
            CuPy.full(-1)
            assert_same(out, np.full(N, 2 * k, "f4"))
    nd.synchronize()
    assert alive() is None


def test_host_and_device_tensors_do_not_mix():
    with pytest.raises(nd.LaunchError, match="out is on cuda:0 but x is on cpu"):
        double[N](Torch.full(0), torch.zeros(N))


def test_pickles_and_copies_hold_the_elements():
    x = nd.arange(5, device="cuda")
    for twin in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x), copy.copy(x)):
        assert twin.device == x.device and twin.pointer != x.pointer
        assert_same(twin, np.arange(5))


CAPTURES = {
    "torch": """
        import torch
        x, out, keys = torch.zeros(8).cuda(), torch.zeros(8).cuda(), torch.arange(8).cuda()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            launches(out, x, keys)
        check(graph.replay, out, x, keys)
    """,
    "cupy": """
        import cupy
        x, out, keys = cupy.zeros(8), cupy.zeros(8), cupy.arange(8)
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            launches(out, x, keys)
            graph = stream.end_capture()
        check(graph.launch, out, x, keys)
    """,
}


@pytest.mark.parametrize("library", CAPTURES)
def test_graphs_capture_first_launches_checks_and_staged_arguments(tmp_path, library):
    script = """
        import pytest

        @nd.kernel
        def gather(i, out, x, keys, table):
            out[i] += x[keys[i]] + table[i]

        ours = nd.full(8, 100.0, device="cuda")

        def launches(out, x, keys):
            for table in [(0.0,) * 8] * 4 + [(1.0,) * 9000, (2.0,) * 9000, ours]:
                gather[8](out, x, keys, table)

        def check(replay, out, x, keys):
            assert out.tolist() == [0] * 8
            gather[8](out * 0, x, keys, (-1.0,) * 9000)
            for value in (1, 2):
                x[:], out[:] = value, 0
                replay()
                assert out.tolist() == [7 * value + 103] * 8, out
            keys[3] = 8
            replay()
            with pytest.raises(IndexError, match="item 3"):
                nd.synchronize()
    """
    run_script(tmp_path, script + CAPTURES[library])
