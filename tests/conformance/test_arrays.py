"""The constructors, and the part of NumPy's interface that `nd.Array` shares."""

import gc

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import DTYPES, assert_same, small_integers

CUTS = [
    np.s_[1],
    np.s_[-1, 2],
    np.s_[1:3],
    np.s_[:, 2],
    np.s_[..., -1],
    np.s_[::-1, 1::2, 5:0:-2],
    np.s_[:, 3:3],
    np.s_[2:99, :, :-1],
]


@pytest.fixture
def host():
    return np.arange(120, dtype="i4").reshape(4, 5, 6)


@pytest.fixture
def array(device, host):
    return nd.asarray(host, device=device, copy=True)


def test_type_and_attributes(device, array):
    assert (array.shape, array.dtype, array.ndim, array.size, len(array)) == ((4, 5, 6), "i4", 3, 120, 4)
    if device.name == "cpu":
        assert type(array) is np.ndarray
    elif not isinstance(array, np.ndarray):
        assert isinstance(array, nd.Array)
        assert array.device.name == device.name


@pytest.mark.parametrize("dtype", [*DTYPES, [("a", "u1"), ("b", "f8")]], ids=str)
def test_every_dtype_makes_the_round_trip(device, dtype):
    values = small_integers((3, 7), dtype)
    assert_same(nd.to_numpy(nd.asarray(values, device=device)), values)
    assert_same(nd.zeros(5, dtype=dtype, device=device), np.zeros(5, dtype))


def test_host_data_of_any_layout(device, host):
    for values in [host.T, host[::-1, :, ::2], np.broadcast_to(host[0], (2, 5, 6)), host[:0], np.array(2.5)]:
        assert_same(nd.asarray(values, device=device), values)
    assert_same(nd.asarray([[1, 2], [3, 4]], device=device), np.array([[1, 2], [3, 4]]))


def test_constructors_follow_numpy(device):
    assert_same(nd.zeros((2, 3), device=device), np.zeros((2, 3)))
    assert_same(nd.zeros((0, 3), device=device), np.zeros((0, 3)))
    assert_same(nd.full((2, 3), 7, device=device), np.full((2, 3), 7))
    assert_same(nd.full(5, -0.0, device=device), np.full(5, -0.0))
    assert_same(nd.full(67, 1.5, dtype="f2", device=device), np.full(67, 1.5, "f2"))
    assert_same(nd.full(3, 1 - 2j, device=device), np.full(3, 1 - 2j))
    for bounds in [(5,), (2, 9), (9, -4, -3), (3, 3), (0.0, 1.0, 0.125)]:
        assert_same(nd.arange(*bounds, device=device), np.arange(*bounds))
    assert_same(nd.arange(5, dtype="f4", device=device), np.arange(5, dtype="f4"))
    empty = nd.empty((2, 3), dtype="u2", device=device.name)
    assert (empty.shape, empty.dtype) == ((2, 3), "u2")


@pytest.mark.parametrize("args", [(0, 300, 0.1, "f2"), (2**63 - 1, 2**63 + 3, 1, "u8")])
def test_arange_at_the_limits_of_a_type(device, args):
    assert_same(nd.arange(*args, device=device), np.arange(*args))


def test_like_constructors(array, host):
    assert_same(nd.zeros_like(array[:, 1]), np.zeros_like(host[:, 1]))
    empty = nd.empty_like(array)
    assert (type(empty), empty.shape, empty.dtype) == (type(array), array.shape, array.dtype)


def test_zeros_are_zero_in_reused_memory(device):
    for _ in range(3):
        zeros = nd.zeros(1000, dtype="i4", device=device)
        assert not nd.to_numpy(zeros).any()
        zeros[:] = 5
        del zeros


def test_copies_are_independent(device, array, host):
    copies = [nd.to_numpy(array), array.copy(), nd.asarray(array, copy=True)]
    array[...] = 0
    for copy in copies:
        assert_same(copy, host)


def test_asarray_does_not_copy_what_is_in_place(device, array):
    nd.asarray(array)[0, 0, 0] = -1
    nd.asarray(array, device=device)[0, 0, 1] = -2
    assert_same(array[0, 0, :3], [-1, -2, 2])


def test_asarray_moves_to_the_cpu(array, host):
    moved = nd.asarray(array, device="cpu")
    assert type(moved) is np.ndarray
    assert_same(moved, host)


def test_slices_are_views(array, host):
    for number, cut in enumerate(CUTS):
        assert_same(array[cut], host[cut], what=str(cut))
        assert_same(array[cut].copy(), host[cut], what=str(cut))
        array[cut][...] = host[cut][...] = -number
        assert_same(array, host, what=str(cut))


def test_assignment(device, array, host):
    row = np.arange(6, dtype="i4") * -1
    array[0] = host[0] = 9
    array[1, :, 2] = host[1, :, 2] = row[:5]
    array[2] = host[2] = row
    array[3, 1, 1] = host[3, 1, 1] = 1000
    array[:, 0], host[:, 0] = array[:, -1], host[:, -1]
    array[3, 2], host[3, 2] = nd.asarray(row * 1.5, device=device), row * 1.5
    assert_same(array, host)
    assert int(array[3, 1, 1]) == 1000


def test_assignment_between_overlapping_views(device):
    array, host = nd.arange(3000, device=device), np.arange(3000)
    array[1:], host[1:] = array[:-1], host[:-1]
    array[:], host[:] = array[::-1], host[::-1]
    assert_same(array, host)


def test_reshape_and_transpose(array, host):
    assert_same(array.T, host.T)
    assert_same(array.reshape(-1, 6), host.reshape(-1, 6))
    assert_same(array.reshape((2, 60)).T[7], host.reshape((2, 60)).T[7])
    assert_same(array.T.reshape(120), host.T.reshape(120))
    array.reshape(120)[7] = host.reshape(120)[7] = -1
    array.T[5, 4] = host.T[5, 4] = -2
    assert_same(array, host)


def test_bad_indices_and_shapes(array):
    for index in [4, -5, (0, 5), (0, 0, 0, 0)]:
        with pytest.raises(IndexError):
            array[index]
    with pytest.raises(ValueError):
        array.reshape(7, -1)
    with pytest.raises(ValueError):
        array[0] = np.zeros(7, "i4")


def test_a_view_keeps_its_memory_alive(device):
    view = nd.arange(1000, device=device)[10:20]
    gc.collect()
    other = nd.full(1000, -1, device=device)
    assert_same(view, np.arange(10, 20))
    assert_same(other, np.full(1000, -1))


def test_running_out_of_memory_leaves_the_device_usable(device):
    with pytest.raises(MemoryError):
        nd.empty(2**55, dtype="u1", device=device)
    assert_same(nd.arange(3, device=device), np.arange(3))


def test_arrays_on_two_devices_are_refused(device, array, host):
    if isinstance(array, np.ndarray):
        pytest.skip("this device's arrays are NumPy's")

    @nd.kernel
    def copy(i, out, x):
        out[i, 0, 0] = x[i, 0, 0]

    with pytest.raises(nd.LaunchError, match="cpu") as caught:
        copy[4](array, host)
    assert device.name in str(caught.value)


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_cuda_libraries_share_memory_both_ways(device, array, host, library):
    if device.name != "cuda:0":
        pytest.skip("needs the first CUDA device")
    module = pytest.importorskip(library)
    if library == "torch" and not module.cuda.is_available():
        pytest.skip("PyTorch was built without CUDA")

    @nd.kernel
    def negate(i, j, x):
        x[i, j] = -x[i, j]

    foreign = module.from_dlpack(array)
    negate[4, 3](foreign[:, 1, ::2])
    host[:, 1, ::2] *= -1
    assert foreign.tolist() == host.tolist()
    assert module.asarray(array[1:, 2]).tolist() == host[1:, 2].tolist()
    assert_same(array, host)


def test_a_mask_is_never_dropped(device):
    masked, layout = np.ma.array([1.0, 2.0], mask=[0, 1]), nd.Layout(2, device=device)
    for call in (
        lambda: nd.sum([masked, masked], device=device),
        lambda: nd.inclusive_scan([1.0, np.ma.masked], device=device),
        lambda: nd.sort([[[3.0, 4.0]], (masked,)], device=device),
        lambda: nd.asarray((masked, masked), device=device),
        lambda: nd.full(2, masked, device=device),
        lambda: nd.full(2, np.ma.masked, float, device=device),
        lambda: nd.Field(layout, components=2).fill(masked),
        lambda: nd.Field(layout, components=2, boundary=nd.Dirichlet(masked)),
    ):
        with pytest.raises(TypeError, match="would lose its mask"):
            call()
