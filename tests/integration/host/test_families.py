import numpy as np
import pytest

from tests.support.host_library import build_library, call
from tests.support.machines import NATIVE

X, Y = np.random.default_rng(3).standard_normal((2, 1600)).astype(np.float32)
ROWS = X[:128].reshape(4, 32)[:, :30]
CENTRED = ROWS - ROWS.mean(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_library("families.asc", tmp_path_factory.mktemp("families"), NATIVE)


@pytest.fixture(autouse=True)
def missing_waits_are_errors(monkeypatch):
    monkeypatch.setenv("FARM_HOST_SYNC", "error")


def padded(rows):
    return np.pad(rows, ((0, 0), (0, 2)))


def over_root_mean_square(rows):
    return rows / np.sqrt((rows**2).mean(axis=1, keepdims=True) + 0.01)


EXPECTED = {
    "counted_mask": (X + Y)[:150],
    "counted_copy": X[:160].reshape(10, 2, 8).transpose(1, 0, 2),
    "kept_mask": np.where(np.arange(128) % 64 // 4 == 1, 2 * X[:128], 0),
    "select_repeats": np.maximum(X, Y)[:128],
    "gather_odd": [*X[1:128:2], 64],
    "pair_sums": X[:128].reshape(-1, 2).sum(axis=1),
    "repeat_maxima": X[:192].reshape(3, 64)[:, :50].max(axis=1),
    "channels_last": X[:96].reshape(2, 3, 16).transpose(0, 2, 1),
    "blocks_turned": X[:128].reshape(16, 8).T,
    "merged": np.sort(X[:64])[::-1],
    "swiglu": (X * Y / (1 + np.exp(-2 * Y)))[:100],
    "clamped_exp": np.exp(np.minimum(X[:100], 0.5)),
    "softmax": padded(np.exp(ROWS) / np.exp(ROWS).sum(axis=1, keepdims=True)),
    "flash": [*np.exp(X[32:64] - X[:64].max()), *[np.exp(X[:64] - X[:64].max()).sum()] * 8],
    "layer_norm": padded(over_root_mean_square(CENTRED) * Y[:30] + Y[32:62]),
    "rms_norm": padded(over_root_mean_square(ROWS) * Y[:30]),
    "column_sums": ROWS.sum(axis=0),
    "row_means": ROWS.mean(axis=1),
    "running_sums": X[:128].reshape(4, 32).cumsum(axis=1),
    "broadcast": np.repeat(X[:4], 30),
    "quantized": np.rint(X[:128].astype(np.float16) * 64).clip(-128, 127),
    "whole_tensors": (X - Y + X * Y * (np.arange(len(X)) < 64))[:72],
    "sum_narrowed": np.maximum(X.astype(float) + Y, 0)[:100].astype(np.float16),
    "shifted": np.float16([(1003 >> 2) / 2, 32767 / 2]),
    "bit_counts": [60, 4, -1, 56, 59],
    "overall_maximum": [X[:192].max(), X[:192].argmax()],
    "three_smallest": np.pad([np.sort(ROWS)[:, :3], np.argsort(ROWS)[:, :3]], ((0, 0), (0, 0), (0, 5))),
    "dropped": 2 * X[:128] * np.unpackbits(Y[:4].view(np.uint8), bitorder="little"),
    "padded": np.pad(X[:120].reshape(4, 30), ((0, 0), (1, 1)), constant_values=7),
    "unpadded": ROWS,
    "normalized": padded((ROWS - Y[72:76, None]) / np.sqrt(abs(Y[64:68, None]) + 0.01) * Y[:30] + Y[32:62]),
    "antiquantized": (X[:32].view(np.int8).reshape(2, 2, 32) + Y[:64].reshape(2, 1, 32)) * Y[64:128].reshape(2, 1, 32),
    "flash_packed": ROWS.max(axis=1),
    "sliced": X[:120].reshape(4, 30)[::2, np.r_[2:10, 14:22]],
    "rows_from_fractals": X[:128].reshape(2, 4, 16).transpose(1, 0, 2),
    "listed": [2, 63, X[15]],
    "heads": np.einsum("mhk,nhk->hmn", X[:384].reshape(16, 3, 8), Y[:576].reshape(24, 3, 8)),
    "from_l1": X[:128].reshape(16, 8) @ Y[:128].reshape(8, 16),
    "scaled_in_place": np.rint(4 * X[:512]).reshape(2, 16, 16).transpose(1, 0, 2),
    "counted_cores": [1, 1, 1],
    "flags": 2 * X[:384],
    "queues": 2 * X[:384],
    "neighbours": X[:5] * np.roll(X[:5], -1),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_kernel_matches_numpy_and_writes_no_more(library, name):
    expected, z = np.ravel(EXPECTED[name]), call(library, name, X, Y, n=0)
    np.testing.assert_allclose(z[: len(expected)], expected, rtol=1e-5, atol=1e-6)
    assert not z[len(expected) :].any()


def test_a_cube_core_hands_its_product_to_two_vector_cores(library):
    a, b = X[:1536].astype(np.float16), Y[:768].astype(np.float16)
    expected = np.maximum(a.reshape(32, 48).astype(float) @ b.reshape(48, 16), 0)
    np.testing.assert_allclose(call(library, "cube_then_vector", a, b, n=0)[:1024], [*expected.flat] * 2, atol=1e-4)


@pytest.mark.parametrize(
    ("rows_columns_cores", "expected"),
    [((640, 1024, 48), [40, 128, 128]), ((128, 7679, 24), [24, 128, 320]), ((96, 80, 16), [10, 48, 16])],
)
def test_a_tiling_uses_many_cores_in_pairs_and_makes_no_needless_tail(library, rows_columns_cores, expected):
    assert list(call(library, "split", np.float32(rows_columns_cores))[:3]) == expected


@pytest.mark.parametrize("key", ["1", "2"])
def test_matmul_follows_its_tiling_data_and_key(library, monkeypatch, key):
    monkeypatch.setenv("FARM_HOST_TILING_KEY", key)
    expected = X[:1536].reshape(64, 24) @ Y[:960].reshape(40, 24).T + Y[:40]
    np.testing.assert_allclose(call(library, "product", X, Y)[:2560], expected.ravel(), atol=1e-4)


def test_matmul_transposes_halves_without_istrans(library):
    a, b = np.float16([X[:256], Y[:256]])
    expected = a.reshape(16, 16).astype(float) @ b.reshape(16, 16).T
    np.testing.assert_allclose(call(library, "turned_halves", a, b)[:256], expected.ravel(), atol=1e-4)


def test_a_block_may_wait_for_a_later_one(library):
    assert call(library, "backwards")[0] == 321


@pytest.mark.parametrize(
    ("name", "n", "message"),
    [
        ("flags", 1, r"Muls \(pipe V\) reads offset 0 .* DataCopy \(pipe MTE2\), which wrote .*MTE2_V"),
        ("flags", 2, r"DataCopy \(pipe MTE3\) reads offset 256 .* Muls \(pipe V\), which wrote .*V_MTE3"),
        ("flags", 3, r"DataCopy \(pipe MTE2\) writes offset 0 .* Muls \(pipe V\), which read .*V_MTE2"),
        ("flags", 4, r"Muls \(pipe V\) writes offset 256 .* DataCopy \(pipe MTE3\), which read .*MTE3_V"),
        ("flags", 5, r"WaitFlag<HardEvent::MTE2_V>\(1\) has no SetFlag"),
        ("queues", 1, r"DataCopy \(pipe MTE3\) reads .* Muls \(pipe V\)"),
        ("cube_then_vector", 1, r"Fixpipe \(pipe FIX\) reads offset 0 of L0C.* Mmad \(pipe M\)"),
        ("neighbours", 1, "SyncAll waits for a core that has ended"),
        ("neighbours", 2, "block 3: local buffer overrun"),
        ("product", 0, "no tiling key is given"),
        ("turned_floats", 0, "must have ISTRANS = true"),
    ],
)
def test_a_fault_is_reported_and_leaves_the_next_launch_alone(library, name, n, message):
    with pytest.raises(RuntimeError, match=f"kernel {name}, .*{message}"):
        call(library, name, X, Y, n=n)
    np.testing.assert_array_equal(call(library, "neighbours", X, Y, n=0)[:5], EXPECTED["neighbours"])


def test_a_wait_that_bisheng_adds_for_a_scalar_read_counts(library):
    np.testing.assert_array_equal(call(library, "flags", X, Y, n=6)[:384], EXPECTED["flags"])


@pytest.mark.parametrize(("setting", "warnings"), [("off", 0), ("", 1)])
def test_a_missing_wait_is_one_warning_unless_the_search_is_off(library, monkeypatch, capfd, setting, warnings):
    monkeypatch.setenv("FARM_HOST_SYNC", setting)
    np.testing.assert_array_equal(call(library, "flags", X, Y, n=2)[:384], EXPECTED["flags"])
    assert capfd.readouterr().err.count("missing wait") == warnings


def test_an_unknown_setting_is_an_error(library, monkeypatch):
    monkeypatch.setenv("FARM_HOST_SYNC", "strict")
    with pytest.raises(RuntimeError, match="Set it to off, warn or error"):
        call(library, "flags", n=0)
