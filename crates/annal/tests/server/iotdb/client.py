"""Drives annal with IoTDB's own client. Arguments: the address of the sessions, and the function to run."""

import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
from iotdb.dbapi import connect
from iotdb.Session import Session
from iotdb.SessionPool import PoolConfig, create_session_pool
from iotdb.table_session import TableSession, TableSessionConfig
from iotdb.thrift.rpc.ttypes import TSInsertTabletReq
from iotdb.utils.exception import StatementExecutionException
from iotdb.utils.IoTDBConstants import Compressor, TSEncoding
from iotdb.utils.IoTDBConstants import TSDataType as Type
from iotdb.utils.NumpyTablet import NumpyTablet
from iotdb.utils.Tablet import Tablet

HOST, PORT = sys.argv[1].split(":")
TYPES = list(Type)
NAMES = [f"of_{data_type.name.lower()}" for data_type in TYPES]
# Larger than what the store keeps among the samples.
LARGE_BLOB = bytes(range(256)) * 1000
ROWS = {
    -5: [
        True,
        -(2**31),
        -(2**63),
        0.5,
        5e-324,
        'a,"b" 炉',
        1700000000000,
        date(2024, 2, 29),
        b"\x00\xff",
        "s",
    ],
    2: [False, 2**31 - 1, 2**53 + 1, -1.25, 0.30000000000000004, "", 0, date(1000, 1, 1), LARGE_BLOB, "t"],
    9: [None, 7, None, None, -0.0, None, None, None, None, "u"],
}
FORMS = ["record", "records", "records_of_one_device", "tablet", "tablets", "numpy_tablet", "str_record"]
FORMS += ["string_records_of_one_device"]


def session(is_compact=False, **settings):
    opened = Session(HOST, PORT, **settings)
    opened.open(is_compact)
    return opened


def refused(code, mentions, call, *arguments):
    try:
        call(*arguments)
    except StatementExecutionException as error:
        assert str(code) in str(error) and mentions in str(error), error
    else:
        raise AssertionError(f"{call} was not refused")


def table(client, sql):
    return client.execute_query_statement(sql).todf()


def as_text(value):
    return f"X'{value.hex()}'" if isinstance(value, bytes) else str(value)


def numpy_tablet(device, times, rows):
    filled = [
        [ROWS[-5][column] if value is None else value for column, value in enumerate(row)] for row in rows
    ]
    dtypes = [
        data_type.np_dtype() if data_type.value < 5 or data_type == Type.TIMESTAMP else object
        for data_type in TYPES
    ]
    columns = [np.array([row[column] for row in filled], dtype) for column, dtype in enumerate(dtypes)]
    tablet = NumpyTablet(device, NAMES, TYPES, columns, np.array(times, ">i8"))
    for place, time in enumerate(tablet.get_timestamps()):
        for column, value in enumerate(ROWS[time]):
            if value is None:
                tablet.mark_none_value(column, place)
    return tablet


def write(client, form, aligned, device):
    # Given unsorted string records, the client reorders their values but not their times.
    times = [-5, 2, 9] if form == "string_records_of_one_device" else [2, 9, -5]
    rows = [list(ROWS[time]) for time in times]
    insert = getattr(client, f"insert_{aligned}{form.removeprefix('numpy_')}")
    present = [[column for column, value in enumerate(row) if value is not None] for row in rows]
    names, types = (
        [[whole[column] for column in columns] for columns in present] for whole in (NAMES, TYPES)
    )
    values = [[value for value in row if value is not None] for row in rows]
    texts = [[as_text(value) for value in row] for row in values]
    if form.startswith("str"):
        client.create_aligned_time_series(
            device, NAMES, TYPES, [TSEncoding.PLAIN] * 10, [Compressor.SNAPPY] * 10
        )
    if form == "record":
        for time, row in zip(times, rows):
            insert(device, time, NAMES, TYPES, row)
    elif form == "records":
        insert([device] * 3, times, [NAMES] * 3, [TYPES] * 3, rows)
    elif form == "records_of_one_device":
        insert(device, times, names, types, values)
    elif form == "str_record":
        for record in zip(times, names, texts):
            insert(device, *record)
    elif form == "string_records_of_one_device":
        insert(device, times, names, texts)
    elif form == "numpy_tablet":
        insert(numpy_tablet(device, times, rows))
    else:
        tablet = Tablet(device, NAMES, TYPES, rows, times)
        insert([tablet, tablet] if form == "tablets" else tablet)


def write_everything():
    for aligned, client in [("", session()), ("aligned_", session(is_compact=True))]:
        for form in FORMS:
            write(client, form, aligned, f"root.all.{aligned}{form}")
        client.test_insert_record("root.all.never", 1, ["s"], [Type.INT32], [1])
        client.close()


def read_everything():
    for aligned, client in [
        ("", session(zone_id="UTC")),
        ("aligned_", session(is_compact=True, zone_id="UTC")),
    ]:
        for form in FORMS:
            device = f"root.all.{aligned}{form}"
            result = client.execute_query_statement(f"select {', '.join(NAMES)} from {device}")
            assert result.get_column_types() == [Type.INT64, *TYPES], device
            frame = result.todf()
            assert list(frame.columns) == ["Time", *(f"{device}.{name}" for name in NAMES)]
            assert list(frame["Time"]) == list(ROWS), device
            for column, data_type in enumerate(TYPES):
                expected = [row[column] for row in ROWS.values()]
                if data_type == Type.TIMESTAMP:
                    expected = [
                        None if it is None else pd.Timestamp(it, unit="ms", tz="UTC") for it in expected
                    ]
                found = [None if pd.isna(value) else value for value in frame.iloc[:, column + 1]]
                assert found == expected, (device, data_type, str(found)[:200])
            assert [str(frame.dtypes.iloc[column]) for column in (2, 4)] == ["int32", "float32"]
            assert np.signbit(frame.iloc[2, 5])
        assert table(client, "count devices").iloc[0, 0] == 2 * len(FORMS)


def schema(client):
    client.set_storage_group("root.ln")
    refused(501, "already", client.set_storage_group, "root.ln")
    refused(509, "root.plant", client.set_storage_group, "root.sg1")
    how = (TSEncoding.GORILLA, Compressor.LZ4)
    client.create_time_series("root.ln.d.a", Type.INT64, *how, None, {"unit": "bar"}, {"by": "me"}, "first")
    client.create_multi_time_series(
        ["root.ln.d.b", "root.ln.d.c"],
        [Type.FLOAT, Type.TEXT],
        [how[0]] * 2,
        [how[1]] * 2,
        None,
        [{"k": "v"}, {}],
    )
    refused(503, "already", client.create_time_series, "root.ln.d.a", Type.INT32, *how)
    shown = table(client, "show timeseries root.ln.**")
    assert list(shown["DataType"]) == ["INT64", "FLOAT", "TEXT"]
    assert list(shown.iloc[0][["Alias", "Tags", "Attributes"]]) == ["first", '{"unit":"bar"}', '{"by":"me"}']
    assert shown["Tags"][1] == '{"k":"v"}'

    for time in range(1, 8):
        client.insert_record("root.ln.d", time, ["first", "b"], [Type.INT32] * 2, [time, time])
    refused(
        507,
        "root.ln.d.a is INT64",
        client.insert_record,
        "root.ln.d",
        8,
        ["a", "c"],
        [Type.TEXT] * 2,
        ["x", "y"],
    )
    refused(507, "BLOB", client.insert_record, "root.ln.d", 9, ["c"], [Type.TEXT], [b"\xff"])
    refused(509, "root.plant", client.insert_record, "root.sg1.d1", 1, ["s1"], [Type.INT32], [1])
    client.delete_data(["root.ln.d.a"], 2)
    client.delete_data_in_range(["root.ln.*.a"], 4, 5)
    assert list(client.execute_raw_data_query(["root.ln.d.a"], 0, 7).todf()["root.ln.d.a"]) == [3, 6]
    last = client.execute_last_data_query(["root.ln.d.*"], 8).todf()
    assert last.values.tolist() == [[8, "root.ln.d.c", "y", "TEXT"]]
    assert (
        client.execute_statement("select sum(b) from root.ln.d").next().get_fields()[0].get_double_value()
        == 28
    )

    for _ in range(2):
        client.insert_record("root.ln.d", 1, ["raw"], [Type.BLOB], [LARGE_BLOB])
    other = ("root.ln.d", 1, ["raw"], [Type.BLOB], [b"new"])
    refused(507, "root.ln.d.raw has another object at 1970", client.insert_record, *other)
    assert list(table(client, "select raw from root.ln.d").iloc[:, 1]) == [LARGE_BLOB]
    client.delete_data(["root.ln.d.raw"], 1)
    client.insert_record(*other)
    assert list(table(client, "select raw from root.ln.d").iloc[:, 1]) == [b"new"]
    client.delete_time_series(["root.ln.d.a"])
    assert client.check_time_series_exists("root.ln.d.b") and not client.check_time_series_exists(
        "root.ln.d.a"
    )
    client.delete_storage_group("root.ln")
    assert table(client, "select * from root.ln.d").empty
    refused(300, "line 1, column 1: SHOW CLUSTER", client.execute_query_statement, "show cluster")
    refused(300, "not supported", client.drop_schema_template, "any")


def pooled_writes():
    pool = create_session_pool(PoolConfig(HOST, PORT, user_name="root", password="root"), 4, 30_000)

    def write_part(part):
        client, times = pool.get_session(), np.arange(part, 40_000, 8, dtype=">i8")
        client.insert_tablet(
            NumpyTablet("root.big.d", ["v"], [Type.DOUBLE], [(times / 4).astype(">f8")], times)
        )
        pool.put_back(client)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write_part, range(8)))
    pool.close()


def paging():
    client = session(fetch_size=1000)
    frame = table(client, "select v from root.big.d order by time desc")
    assert np.array_equal(frame["Time"], np.arange(40_000)[::-1]) and np.array_equal(
        frame.iloc[:, 1], frame["Time"] / 4
    )
    rows = client.execute_query_statement("select v from root.big.d limit 2000")
    assert [row.get_timestamp() for row in iter(rows.next, None)] == list(range(2000))

    forgotten = [client.execute_query_statement("select v from root.big.d") for _ in range(33)]
    refused(708, "newer ones", forgotten[0].todf)
    assert len(forgotten[1].todf()) == 40_000
    client.close()

    cursor = connect(HOST, PORT).cursor()
    cursor.execute("select count(v) from root.big.d where v < %(most)s", {"most": 10})
    assert cursor.fetchall() == [[40]]


def zones():
    client = session(zone_id="Asia/Shanghai")
    insert = "insert into root.z.d(time, v) values (1970-01-01T08:00:00, 1)"
    client.execute_non_query_statement(insert)
    for zone in ["+07:30", "UTC-1", "Z"]:
        client.set_time_zone(zone)
        client.execute_non_query_statement(insert)
    assert list(table(client, "select v from root.z.d")["Time"] / 3_600_000) == [0, 0.5, 8, 9]
    refused(303, "no time zone", lambda: session(zone_id="Mars/Olympus"))


def daily_use():
    schema(session())
    pooled_writes()
    paging()
    zones()
    refused(300, "table model", TableSession, TableSessionConfig([f"{HOST}:{PORT}"]))


# Ten rows, as the encoders of TsFile 2.5.0 write them.
ENCODED_TIMES = bytes.fromhex("000000090000000200000000000003e600000000000003e8b3aa80")
ENCODED = [
    (Type.BOOLEAN, TSEncoding.RLE, "050105029d40", [1, 0, 0, 1, 1, 1, 0, 1, 0, 1]),
    (
        Type.INT32,
        TSEncoding.TS_2DIFF,
        "000000090000002080000001800000007ffffffe000000008000000080000000"
        + "8000000080000000800000008000000080000000",
        [-(2**31), 2**31 - 1, 0, 1, 2, 3, 4, 5, 6, 7],
    ),
    (
        Type.FLOAT,
        TSEncoding.GORILLA,
        "3f00000061440f02b01dff6004401ac097fe00",
        [0.5, 0.5, np.nan, -1.25, 2, 3, 3, 3, 4, -0.0],
    ),
    (
        Type.DOUBLE,
        TSEncoding.GORILLA,
        "3fb999999999999ac1f6020cccccccccccd60fdffe00000000000067fe000000000000"
        + "30008000000000000800600000000000028008000000000001805fffe019fff0",
        [0.1, np.nan, np.nan, 5e-324, 1, 1.5, 1.25, 1.25, np.inf, -0.0],
    ),
    # Only the Java encoder writes repeats, so these are by hand: nine of true, and one packed false.
    (Type.BOOLEAN, TSEncoding.RLE, "06011201030100", [1] * 9 + [0]),
    (Type.TEXT, TSEncoding.PLAIN, "00000000" + "0000000161" * 9, [None] + ["a"] * 9),
]
NULL_MARKS = bytes([0, 0, 0, 0, 0, 1, 1, 0])
CODECS = {"UNCOMPRESSED": None, "SNAPPY": "snappy", "GZIP": "gzip", "LZ4": "lz4_raw", "ZSTD": "zstd"}


def encoded_tablets():
    """Sends what the Java client does."""
    annal = session()
    values = bytes.fromhex("".join(column[2] for column in ENCODED)) + NULL_MARKS
    encodings = [TSEncoding.TS_2DIFF] + [column[1] for column in ENCODED]

    def send(name, **changes):
        def packed(data):
            return (
                pa.compress(data, CODECS[name], asbytes=True) + len(data).to_bytes(4)
                if CODECS[name]
                else data
            )

        fields = {
            "sessionId": 1,
            "prefixPath": f"root.java.{name}",
            "measurements": [f"m{index}" for index in range(len(ENCODED))],
            "values": packed(values),
            "timestamps": packed(ENCODED_TIMES),
            "types": [column[0] for column in ENCODED],
            "size": 10,
            "isCompressed": True,
            "encodingTypes": encodings,
            "compressType": Compressor[name],
        }
        status = annal._Session__client.insertTablet(TSInsertTabletReq(**fields | changes))
        return f"{status.code} {status.message}"

    def spelled(values):
        return [it if it is None or isinstance(it, str) else float(it).hex() for it in values]

    for name in CODECS:
        assert send(name) == "200 None", name
        result, rows = annal.execute_query_statement(f"select * from root.java.{name}"), []
        while result.has_next():
            row = result.next()
            rows.append(
                [row.get_timestamp(), *(it.get_object_value(it.get_data_type()) for it in row.get_fields())]
            )
        times, *columns = zip(*rows)
        assert times == (1000, 2000, 3001, 3999, *range(5000, 10001, 1000))
        assert [spelled(it) for it in columns] == [spelled(it[3]) for it in ENCODED], columns
    for changes, reply in [
        (
            {"encodingTypes": encodings[:4] + encodings[:3]},
            "300 the encoding TS_2DIFF is not supported for DOUBLE",
        ),
        ({"encodingTypes": [TSEncoding.CHIMP] * 7}, "300 the encoding CHIMP is not supported"),
        ({"compressType": Compressor.LZMA2}, "300 the compression LZMA2 is not supported"),
        ({"size": 11}, "303 a column of INT64 is not 11 values"),
        ({"size": 2**31 - 1, "types": [], "measurements": [], "encodingTypes": [4]}, "708"),
        ({"values": b"\xff" * 9}, "708 the tablet decompresses to 4294967295 bytes"),
        ({"values": b"\xff\0\0\0\1"}, "303 the tablet's LZ4 is damaged"),
    ]:
        assert send("LZ4", **changes).startswith(reply), send("LZ4", **changes)


def passwords():
    refused(801, "token", session)
    assert table(session(user="anyone", password="secret"), "show version").shape == (1, 2)


globals()[sys.argv[2]]()
