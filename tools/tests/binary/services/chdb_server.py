"""chdb_server.py PORT: the current ClickHouse engine, behind as much of its HTTP interface as shunt uses."""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from chdb.session import Session

session = Session("chdb-data")
ROWS = b" FORMAT RowBinary\n"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        query, has_rows, rows = self.rfile.read(int(self.headers["Content-Length"])).partition(ROWS)
        if has_rows:
            # chdb takes a query only as text.
            Path("rows").write_bytes(rows)
            query += b" FROM INFILE 'rows'" + ROWS
        try:
            output = "JSONCompact" if query.endswith(b"JSONCompact") else "TabSeparated"
            result = session.query(query.decode(), output)
            status, answer = 200, result.bytes() if result is not None else b""
        except RuntimeError as error:
            status, answer = 500, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
