"""Reads the exports in a folder with pandas and DuckDB, and runs the examples of the manual.

Usage: analysts.py FOLDER URL MANUAL. `all.json`, `all.csv` and `all.parquet` hold the same samples.
"""

import json
import math
import os
import re
import runpy
import struct
import sys
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

folder, url, manual = sys.argv[1], sys.argv[2], Path(sys.argv[3]).read_text()
os.chdir(folder)
duckdb.sql("SET autoinstall_known_extensions = false")


def bits(number: float) -> int:
    return struct.unpack("<Q", struct.pack("<d", number))[0]


def type_of(sample: dict[str, Any]) -> str | None:
    names = {float: "float", bool: "bool", str: "text", dict: "histogram"}
    return sample.get("type") or names.get(type(sample["v"]))


def check_numbers(found: list[float | None]) -> None:
    for (_, sample), number in zip(samples, found, strict=True):
        if type_of(sample) in ("float", "int", "uint", "bool") and sample["v"] != "NaN":
            assert number is not None and bits(number) == bits(float(sample["v"])), (sample, number)
        else:
            assert number is None or math.isnan(number), (sample, number)


entries = json.loads(Path("all.json").read_text())["series"]
samples = [(entry, sample) for entry in entries for sample in entry["samples"]]
times = pd.to_datetime([sample["t"] for _, sample in samples], format="ISO8601")

for frame in pd.read_parquet("all.parquet"), pd.read_csv("all.csv", parse_dates=["time"]):
    assert list(frame.path) == [entry["path"] for entry, _ in samples]
    assert (frame.time == times).all() and frame.value.dtype == "float64"
    assert list(frame.quality) == [sample["q"] for _, sample in samples]
    assert list(frame.type.fillna("")) == [type_of(sample) or "" for _, sample in samples]
    check_numbers(list(frame.value))

for name in "all.parquet", "all.csv":
    table = duckdb.sql(f"FROM '{name}'")
    assert str(table.time.types[0]).startswith("TIMESTAMP"), table.types
    check_numbers([number for (number,) in table.value.fetchall()])

rows = duckdb.sql("SELECT int, uint, text, unit, labels FROM 'all.parquet'").fetchall()
floats = pd.read_parquet("all.parquet").value.to_numpy().view("uint64")
for (entry, sample), (whole, unsigned, text, unit, labels), word in zip(samples, rows, floats, strict=True):
    exact = {"int": whole, "uint": unsigned, "text": text}
    assert all(
        cell == (sample["v"] if type_of(sample) == kind else None) for kind, cell in exact.items()
    ) or (json.loads(text) == sample["v"]), sample
    assert word == int(sample.get("bits", hex(word)), 16) and unit == entry.get("unit")
    assert (labels and json.loads(labels)) == (
        entry["labels"] if entry["path"].startswith("root.sg") else None
    )
for entry in entries:
    found = duckdb.execute("SELECT count(*) FROM 'all.parquet' WHERE path = ?", [entry["path"]]).fetchall()
    assert found == [(len(entry["samples"]),)]

kept = pd.read_parquet("all.parquet", dtype_backend="pyarrow")
assert list(kept.uint.dropna()) == [sample["v"] for _, sample in samples if type_of(sample) == "uint"]
assert kept.value[kept.type == "float"].notna().all()
assert pd.read_parquet("empty.parquet").empty and not duckdb.sql("FROM 'empty.parquet'").fetchall()
# The only text comes long after the rows from which DuckDB guesses the dialect.
assert duckdb.sql("FROM 'wide.csv'").fetchall()[-1][1:] == (2.5, 'a,"b"')
assert list(pd.read_csv("wide.csv").iloc[-1])[1:] == [2.5, 'a,"b"']

[python], [sql] = (
    re.findall(f"```{language}\n(.*?)```", manual, re.DOTALL) for language in ("python", "sql")
)
python = python.replace("http://127.0.0.1:9201", url)
from_csv = re.sub(r"rows = .*  # or ", "rows = ", python)
assert from_csv != python
for name, example in ("plant.parquet", python), ("plant.csv", from_csv):
    Path("example.py").write_text(example)
    names = runpy.run_path("example.py")
    assert list(names["table"].resample("1h").mean()["root.plant.pump1.temp"]) == [21.0, 30.0]
    database = duckdb.connect()
    statements = database.extract_statements(sql.replace("plant.parquet", name))
    _, means, states = (database.execute(statement).df() for statement in statements)
    assert list(means["mean"]) == [21.0, 30.0] and list(means.unit) == ["°C", "°C"]
    assert list(states.sort_values("time").state) == ["idle", "idle", "run", "run"]
