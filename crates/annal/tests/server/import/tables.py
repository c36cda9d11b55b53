"""Saves small tables into the folder given, as pandas, DuckDB and a spreadsheet do."""

import gzip
import struct
import sys
import zipfile
from pathlib import Path

import duckdb
import pandas as pd

MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

Row = list[str | float]


def cell(place: str, value: str | float) -> str:
    if isinstance(value, float):
        is_date = place.startswith("A")
        return f'<c r="{place}" s="{int(is_date)}"><v>{value!r}</v></c>'
    if value.startswith("#"):
        return f'<c r="{place}" t="e"><v>{value}</v></c>'
    return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'


def relations(kind: str, targets: list[str]) -> str:
    links = (
        f'<Relationship Id="r{n}" Type="{RELATIONS}/{kind}" Target="{it}"/>' for n, it in enumerate(targets)
    )
    return f"<Relationships>{''.join(links)}</Relationships>"


def save_workbook(path: Path, sheets: dict[str, list[Row]], *, is_1904: bool) -> None:
    names = "".join(f'<sheet name="{name}" sheetId="{n + 1}" r:id="r{n}"/>' for n, name in enumerate(sheets))
    book = f'<workbookPr date1904="{int(is_1904)}"/><sheets>{names}</sheets>'
    styles = '<cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs>'
    parts = [f"worksheets/{n}.xml" for n in range(len(sheets))]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", relations("officeDocument", ["xl/workbook.xml"]))
        archive.writestr(
            "xl/workbook.xml",
            f'<workbook {MAIN} xmlns:r="{RELATIONS}">{book}</workbook>',
        )
        archive.writestr("xl/_rels/workbook.xml.rels", relations("worksheet", parts))
        archive.writestr("xl/styles.xml", f"<styleSheet {MAIN}>{styles}</styleSheet>")
        for part, rows in zip(parts, sheets.values(), strict=True):
            data = ""
            for n, row in enumerate(rows, 1):
                cells = "".join(cell(f"{'AB'[column]}{n}", value) for column, value in enumerate(row))
                data += f'<row r="{n}">{cells}</row>'
            archive.writestr(
                f"xl/{part}",
                f"<worksheet {MAIN}><sheetData>{data}</sheetData></worksheet>",
            )


def flows(day: float, first: float, second: float | str) -> list[Row]:
    return [["Time", "Flow"], [day + 9 / 24, first], [day + 10 / 24, second]]


def main(folder: Path) -> None:
    times = pd.date_range("2024-01-31 09:00", periods=2, freq="min", tz="Europe/Berlin", name="time")
    columns = {
        "count": [2**53 + 1, 2],
        "level": [0.1 + 0.2, None],
        "on": [True, False],
        "state": ["a,b", "c"],
    }
    frame = pd.DataFrame(columns, index=times)
    frame.to_csv(folder / "pandas.csv.gz")
    frame.to_parquet(folder / "pandas.parquet")
    (folder / "pandas.parquet.gz").write_bytes(gzip.compress((folder / "pandas.parquet").read_bytes()))
    for name in ["duckdb.parquet", "duckdb.csv"]:
        duckdb.sql(f"COPY (FROM '{folder}/pandas.parquet') TO '{folder}/{name}'")
    long = "SELECT tag, TIMESTAMP '2024-01-31 09:00' AS ts, value FROM (VALUES ('a', 1.25), ('b', -2.5)) t(tag, value)"
    duckdb.sql(f"COPY ({long}) TO '{folder}/local.parquet'")

    # Spark's times and page checksums. A database's "never" is beyond 64 bits of nanoseconds.
    moments = pd.array([f"2024-01-31 08:0{it}" for it in range(9)] + ["9999-12-31"], dtype="datetime64[s]")
    spark = pd.DataFrame({"time": moments, "v": [1.5] * 9 + [2.5]})
    options = {"use_deprecated_int96_timestamps": True, "write_page_checksum": True, "compression": None}
    spark.to_parquet(folder / "spark.parquet", **options)
    sound = (folder / "spark.parquet").read_bytes()
    flipped = sound.replace(struct.pack("<d", 1.5), struct.pack("<d", 1.75), 1)
    (folder / "flipped.parquet").write_bytes(flipped)

    notes: list[Row] = [["Exported", "2024-03-01"], ["Site", "North"]]
    months = {
        "Notes": notes,
        "January": flows(45322, 1.5, "#N/A"),
        "February": flows(45350, 3.5, 4.5),
    }
    save_workbook(folder / "months.xlsx", months, is_1904=False)
    flipped = (folder / "months.xlsx").read_bytes().replace(b"<v>3.5<", b"<v>7.5<")
    (folder / "flipped.xlsx").write_bytes(flipped)
    machines = {"A": flows(43860, 1.5, "#N/A"), "B": flows(43860, 3.5, 4.5)}
    save_workbook(folder / "machines.xlsx", machines, is_1904=True)


main(Path(sys.argv[1]))
