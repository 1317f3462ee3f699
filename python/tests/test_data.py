"""Data as Python holds it."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import gpu_hmc


@pytest.fixture
def printed(capsys):
    """How the program prints `x`, given its declared type and the data."""

    def run(declared, data):
        gpu_hmc.Model(code=f"data {{ {declared} x; }} transformed data {{ print(x); }}", data=data)
        return capsys.readouterr().err.strip()

    return run


@pytest.mark.parametrize(
    ("declared", "value", "expected"),
    [
        ("int", np.uint8(3), "3"),
        ("int", 3.0, "3"),
        ("real", Decimal("1.5"), "1.5"),
        ("array[3] int", range(3), "[0,1,2]"),
        ("array[2] int", np.array([True, False]), "[1,0]"),
        ("array[2] int", pd.Series([5, 6], index=[9, 2], dtype="Int64"), "[5,6]"),
        ("array[2] int", pd.Series([5, 6], dtype="category"), "[5,6]"),
        ("vector[2]", np.arange(4, dtype=">f4")[::-2], "[3,1]"),
        ("vector[2]", np.array([1, 2.5], dtype=object), "[1,2.5]"),
        ("vector[0]", [], "[]"),
        ("matrix[2, 2]", np.array([[1, 2], [3, 4]], order="F"), "[[1,2],[3,4]]"),
        ("matrix[2, 2]", pd.DataFrame({"a": [1, 0], "b": [True, True]}), "[[1,1],[0,1]]"),
        ("tuple(int, vector[2])", (1, [2, 3]), "(1,[2,3])"),
        ("array[2] tuple(int, real)", [(1, 2.5), (3, 4)], "[(1,2.5),(3,4)]"),
    ],
)
def test_lists_arrays_and_columns_are_read(printed, declared, value, expected):
    assert printed(declared, {"x": value, "unused": [object(), "text", None]}) == expected


def test_a_data_frame_or_a_file_may_hold_the_variables(printed, tmp_path):
    path = tmp_path / "data.R"
    path.write_text("x <- c(1, 2)")
    assert printed("vector[2]", pd.DataFrame({"x": [1, 2], "name": ["a", "b"]})) == "[1,2]"
    assert printed("vector[2]", path) == printed("vector[2]", str(path)) == "[1,2]"


@pytest.mark.parametrize(
    ("declared", "value", "message"),
    [
        ("vector[2]", [1, None], r"`x\[2\]`.*None"),
        ("vector[2]", [1, "2"], r"`x\[2\]`.*'2'"),
        ("vector[2]", np.ma.array([1, 2], mask=[0, 1]), r"`x\[2\]`.*masked"),
        ("array[2] int", pd.Series([1, pd.NA], dtype="Int64"), r"`x\[2\]`"),
        ("array[2] int", [1, 2.5], r"`x\[2\]` is declared an int"),
        ("matrix[2, 2]", [[1, 2], [3]], r"`x\[2\]`.*size 1"),
        ("vector[2]", np.ones((2, 1)), "size 2 x 1"),
        ("vector[1]", np.array([1j]), "complex"),
        ("real<lower=0>", -1, "-1"),
    ],
)
def test_misfits_are_named(printed, declared, value, message):
    with pytest.raises(gpu_hmc.DataError, match=message):
        printed(declared, {"x": value})
