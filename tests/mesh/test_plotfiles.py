import os
import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndrange as nd
from ndrange.mesh.plotfile import writing
from tests.mesh.cases import bisected, filled, noise

ARRAY = noise((6, 10))


@pytest.fixture
def saved(tmp_path):
    nd.write_plotfile(tmp_path / "plt", {"u": filled(nd.Layout((6, 10), 5), ARRAY)}, time=0.25, step=7)
    return tmp_path / "plt"


def edit(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("domain", [nd.Box(-3, 20), nd.Box((2, -1), (9, 10)), nd.Box((0, 0, 0), (5, 9, 7))])
def test_every_bit_comes_back_on_any_layout(tmp_path, domain, dtype):
    bits = np.random.default_rng(0).bytes(domain.size * 3 * np.dtype(dtype).itemsize)  # with NaNs
    array, layout = (
        np.frombuffer(bits, dtype).reshape(*domain.shape, 3),
        nd.Layout(domain, 4, extent=(0.1, 0.7)),
    )
    vector = filled(layout, array, 1)
    nd.write_plotfile(tmp_path / "plt", {"v": vector, ("λ",): vector.component(2)}, time=1 / 3, step=9)
    plot = nd.read_plotfile(tmp_path / "plt")
    assert list(plot) == ["v_0", "v_1", "v_2", "λ"]
    assert (plot.time, plot.step, plot.extent, plot.boxes) == (1 / 3, 9, layout.extent, layout.boxes)
    assert plot["v"].tobytes() == bits and plot["λ"].tobytes() == array[..., 2].tobytes()
    restarted = nd.read_plotfile(tmp_path / "plt", layout=nd.Layout(bisected(domain, 7, 0)), ghosts=2)["v"]
    assert restarted.ghosts == (2,) * domain.ndim and restarted.gather().tobytes() == bits


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(7, 10), (5, 9, 7)])
def test_yt_reads_the_same(tmp_path, shape, dtype):
    yt = pytest.importorskip("yt")
    ndim, array = len(shape), noise(shape).astype(dtype)
    layout = nd.Layout(shape, 4, extent=((-1, 0, 2)[:ndim], (6, 5, 3)[:ndim]))
    nd.write_plotfile(
        tmp_path / "plt", {"phi": filled(layout, array), "psi": filled(layout, -array)}, time=0.125
    )
    data = yt.load(tmp_path / "plt")
    grid = data.covering_grid(0, data.domain_left_edge, data.domain_dimensions)
    assert_array_equal(grid["boxlib", "psi"].d.reshape(shape), -array)
    assert_allclose([data.domain_left_edge.d[:ndim], data.domain_right_edge.d[:ndim]], layout.extent)
    assert (data.dimensionality, float(data.current_time)) == (ndim, 0.125)


def test_a_finer_level_with_ghosts_and_big_endian_floats(tmp_path):
    header = "HyperCLaw-V1.1|1|mass fraction|1|2.5|1|0|8|2 |((0) (3) (0)) ((0) (7) (0)) |3 6 |2 |1 |0|0"
    levels = "|0 1 2.5|3|0 8|Level_0/Cell|1 1 2.5|6|2 4|Level_1/Cell|"
    listing = "1|1|1|1|(1 0|((2) (3) (0))|)|1|FabOnDisk: Cell_D_00004 3||1,1|1,||1,1|2,|"
    line = b"...FAB ((8, (32 8 23 0 1 9 0 127)),(4, (1 2 3 4)))((1) (4) (0)) 1\n"
    (tmp_path / "Level_1").mkdir()
    (tmp_path / "Header").write_text((header + levels).replace("|", "\n"))
    (tmp_path / "Level_1/Cell_H").write_text(listing.replace("|", "\n"))
    (tmp_path / "Level_1/Cell_D_00004").write_bytes(line + np.arange(4, dtype=">f4").tobytes())
    plot = nd.read_plotfile(tmp_path, level=1)
    assert (plot.levels, plot.step, plot.dtype) == (2, 6, np.float32)
    assert_array_equal(plot["mass fraction"], [np.nan] * 2 + [1, 2] + [np.nan] * 4)
    covered = nd.Layout(plot.domain, boxes=plot.boxes)
    assert nd.sum(nd.read_plotfile(tmp_path, 1, layout=covered)["mass fraction"]) == 3
    with pytest.raises(nd.PlotfileError, match="no values for some"):
        nd.read_plotfile(tmp_path, 1, layout=nd.Layout(8))["mass fraction"]


def test_windows_line_ends(saved):
    for name in ("Header", "Level_0/Cell_H"):
        edit(saved / name, b"\n", b"\r\n")
    assert_array_equal(nd.read_plotfile(saved)["u"], ARRAY)


@pytest.mark.parametrize("name", ["Header", "Level_0/Cell_H", "Level_0/Cell_D_00000"])
def test_a_file_cut_anywhere_is_named(saved, name):
    whole = (saved / name).read_bytes()
    for length in range(0, len(whole) - 1, 3):
        (saved / name).write_bytes(whole[:length])
        with pytest.raises(nd.PlotfileError, match=re.escape(str(saved))):
            nd.read_plotfile(saved)
    (saved / name).unlink()
    with pytest.raises(nd.PlotfileError, match=f"{name} is missing"):
        nd.read_plotfile(saved)


@pytest.mark.parametrize(
    "name, old, new, message",
    [
        ("Header", b"(5,9)", b"(500000,900000)", "do not span"),
        ("Header", b"1\nu\n", b"4000000000\nu\n", "Header is truncated"),
        ("Header", b"0 4 0.25", b"0 4000000000 0.25", "box 5 of 4000000000"),
        ("Header", b"Level_0/Cell", b"../plt/Level_0/Cell", "outside the plotfile"),
        ("Level_0/Cell_H", b"(5,9)", b"(500000,900000)", "not inside the level's domain"),
        ("Level_0/Cell_H", b"(3,5) (5,9) (0,0)", b"(3,5) (5,9) (1,0)", "cell centres"),
        ("Level_0/Cell_H", b"(3,5) (5,9)", b"(2,5) (5,9)", "overlap"),
        ("Level_0/Cell_H", b"00000 0\n", b"00000 99999999999\n", "at byte 99999999999"),
        ("Level_0/Cell_H", b"1\n1\n1\n0\n", b"2\n1\n1\n0\n", "version 1"),
        ("Level_0/Cell_D_00000", b"(2,4) (0,0)) 1", b"(2,9) (0,0)) 1", "but the headers say"),
    ],
)
def test_headers_that_disagree_with_the_data(saved, name, old, new, message):
    edit(saved / name, old, new)
    with pytest.raises(nd.PlotfileError, match=message):
        nd.read_plotfile(saved)


def test_asking_for_what_is_not_there(saved):
    with pytest.raises(KeyError, match="no field 'v': it has u"):
        nd.read_plotfile(saved)["v"]
    with pytest.raises(nd.PlotfileError, match="levels 0 to 0, not 1"):
        nd.read_plotfile(saved, 1)
    with pytest.raises(nd.PlotfileError, match="but the layout is on"):
        nd.read_plotfile(saved, layout=nd.Layout((10, 6)))
    with pytest.raises(FileNotFoundError):
        nd.read_plotfile(saved / "elsewhere")


@pytest.mark.parametrize(
    "name, options",
    [("a b", {}), ("a\nb", {}), ("", {}), (3, {}), ("z", {"dtype": complex}), ("n", {"dtype": int})],
)
def test_what_the_format_cannot_hold_is_named_and_nothing_is_lost(saved, name, options):
    with pytest.raises(nd.PlotfileError, match=re.escape(repr(name))):
        nd.write_plotfile(saved, {name: nd.Field(nd.Layout(4), **options)})
    assert_array_equal(nd.read_plotfile(saved)["u"], ARRAY)


@pytest.mark.parametrize("other", ["u_2", ("u",)])
def test_a_name_that_would_change_what_components_read_back_as_is_refused(tmp_path, other):
    layout = nd.Layout(4)
    with pytest.raises(nd.PlotfileError, match="as part of 'u'"):
        nd.write_plotfile(tmp_path / "plt", {"u": nd.Field(layout, components=2), other: nd.Field(layout)})


def test_another_folder_is_never_replaced(saved):
    with pytest.raises(FileExistsError):
        nd.write_plotfile(saved.parent, {"u": nd.Field(nd.Layout(4))})
    assert_array_equal(nd.read_plotfile(saved)["u"], ARRAY)


def test_a_checkpoint_is_never_replaced(saved):
    (saved / "Level_0/Cell_H").rename(saved / "Level_0/SD_0_New_MF_H")
    with pytest.raises(FileExistsError):
        nd.write_plotfile(saved, {"u": nd.Field(nd.Layout(4))})
    assert (saved / "Level_0/SD_0_New_MF_H").exists()


@pytest.mark.parametrize("can_exchange", [True, False])
def test_replacing_leaves_only_the_new_one(saved, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(writing, "_exchange", lambda first, second: False)
    before = nd.read_plotfile(saved)
    nd.write_plotfile(saved, {"u": filled(nd.Layout((6, 10), 5), -ARRAY)})
    assert_array_equal(nd.read_plotfile(saved)["u"], -ARRAY)
    assert os.listdir(saved.parent) == ["plt"]
    with pytest.raises(nd.PlotfileError, match="was replaced"):
        before["u"]


def test_a_full_disk_leaves_the_old_one(saved, monkeypatch):
    def full(descriptor):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="no space"):
        nd.write_plotfile(saved, {"u": nd.Field(nd.Layout(4))})
    assert_array_equal(nd.read_plotfile(saved)["u"], ARRAY)
    assert os.listdir(saved.parent) == ["plt"]


def test_a_crash_leaves_the_old_one(saved):
    program = (
        "import os, sys, ndrange as nd; os.fsync = lambda descriptor: os._exit(9);"
        "nd.write_plotfile(sys.argv[1], {'u': nd.Field(nd.Layout(4))})"
    )
    assert subprocess.run([sys.executable, "-c", program, saved], timeout=60).returncode == 9
    assert_array_equal(nd.read_plotfile(saved)["u"], ARRAY)


@pytest.mark.parametrize("can_link", [True, False])
def test_replacing_keeps_what_the_user_added(saved, monkeypatch, can_link):
    def refuse(*args, **kwargs):
        raise PermissionError("not here")

    added = ["job_info", "Level_0/notes", "Level_1/notes", "pictures/Header"]
    stale = ["Level_0/Cell_D_00003", "Level_1/Cell_H", "Level_2/Cell_H"]
    for name in added + stale:
        (saved / name).parent.mkdir(exist_ok=True)
        (saved / name).write_text(name)
    (saved / "link").symlink_to("pictures")
    if not can_link:
        monkeypatch.setattr(os, "link", refuse)
    fields = {"v": nd.Field(nd.Layout(4))}
    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        patch.setattr(writing, "_exchange", refuse)
        nd.write_plotfile(saved, fields)
    assert all((saved / name).exists() for name in added + stale)
    nd.write_plotfile(saved, fields)
    assert [(saved / name).read_text() for name in added] == added
    assert not any((saved / name).exists() for name in [*stale, "Level_2"])
    assert os.readlink(saved / "link") == "pictures"
    assert list(nd.read_plotfile(saved)) == ["v"] and os.listdir(saved.parent) == ["plt"]
