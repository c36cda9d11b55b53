"""Writes with InfluxDB's 1.x and 2.x clients. Arguments: the server's address and its token."""

import sys
import unittest

import influxdb
import influxdb_client
import requests
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

ADDRESS, TOKEN = sys.argv[1:]
FIELDS = {"float": 0.1 + 0.2, "int": 2**53 + 1, "bool": True, "text": 'a "b",\nc\\'}
POINT = {"measurement": "kiln", "tags": {"site": "a b,c=炉"}, "fields": FIELDS, "time": 1500}


def stored(database):
    query = {"match": f'{{influx_db="{database}",site="a b,c=炉"}}', "start": 1.5, "end": 1.501}
    reply = requests.get(f"http://{ADDRESS}/api/v1/history", query, auth=("", TOKEN)).json()
    return {it["labels"]["__name__"].removeprefix("kiln_"): it["samples"][0]["v"] for it in reply["series"]}


class Clients(unittest.TestCase):
    def test_version_1(self):
        host, port = ADDRESS.split(":")
        for gzip in (False, True):
            database = f"one_{gzip}"
            client = influxdb.InfluxDBClient(host, port, "anyone", TOKEN, database, gzip=gzip)
            self.assertIn("annal", client.ping())
            client.create_database(database)
            client.write_points([POINT], time_precision="ms")
            # This client spells a newline with a backslash, which InfluxDB does not undo either.
            self.assertEqual(stored(database), FIELDS | {"text": FIELDS["text"].replace("\n", "\\n")})
            with self.assertRaisesRegex(influxdb.exceptions.InfluxDBClientError, "line 2:"):
                client.write_points(["m v=1", "m v=oops"], protocol="line")

    def test_version_2(self):
        for gzip in (False, True):
            bucket = f"two_{gzip}"
            client = influxdb_client.InfluxDBClient(f"http://{ADDRESS}", TOKEN, org="any", enable_gzip=gzip)
            self.assertTrue(client.ping())
            self.assertIn("annal", client.version())
            self.assertEqual(client.health().status, "pass")
            with client.write_api() as batching:
                batching.write(bucket, record=POINT, write_precision="ms")
            self.assertEqual(stored(bucket), FIELDS)
            with self.assertRaisesRegex(ApiException, "line 2:"):
                client.write_api(SYNCHRONOUS).write(bucket, record=["m v=1", "m v=oops"])

    def test_a_wrong_token(self):
        client = influxdb_client.InfluxDBClient(f"http://{ADDRESS}", "wrong", org="any")
        self.assertTrue(client.ping())
        with self.assertRaisesRegex(ApiException, "unauthorized"):
            client.write_api(SYNCHRONOUS).write("bucket", record=POINT)


unittest.main(argv=sys.argv[:1])
