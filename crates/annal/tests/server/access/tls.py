"""Writes and reads through TLS with IoTDB's own client. Arguments: the address, and the file of the certificate."""

import sys

from iotdb.Session import Session

host, port = sys.argv[1].split(":")
session = Session(host, int(port), "anyone", "secret", use_ssl=True, ca_certs=sys.argv[2])
session.open()
text: str = "x" * 500_000
session.execute_non_query_statement(f"INSERT INTO root.safe(time, note) VALUES (1, '{text}')")
rows = session.execute_query_statement("SELECT note FROM root.safe")
assert rows.next().get_fields()[0].get_string_value() == text
session.close()
