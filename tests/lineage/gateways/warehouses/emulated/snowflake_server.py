"""Runs fakesnow on loopback until its input closes. Started with the Python of HEADWATER_TEST_WAREHOUSES."""

import gzip
import json
import socket
import sys
import threading

import uvicorn
from fakesnow.server import app, login_request, query_request, shared_fs
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route


async def login(request):
    """fakesnow is made for version 4 of the driver. Version 5 needs more of the answer to a login."""
    answer = json.loads((await login_request(request)).body)
    answer["data"] |= {"masterToken": "master", "sessionId": 1, "validityInSeconds": 3600}
    return JSONResponse(answer)


async def query(request):
    body = await request.body()
    statement = json.loads(gzip.decompress(body) if request.headers.get("Content-Encoding") == "gzip" else body)
    # fakesnow has no EXPLAIN.
    _, explain, explained = statement["sqlText"].partition("*/ EXPLAIN ")
    if explain:
        statement["sqlText"] = f"SELECT * FROM ({explained}) LIMIT 0"

    async def receive():
        return {"type": "http.request", "body": json.dumps(statement).encode()}

    headers = [(b"authorization", request.headers["Authorization"].encode())]
    answer = await query_request(Request({**request.scope, "headers": headers}, receive))
    if answer.status_code != 500:
        return answer
    # It answers SQL that it cannot run with status 500, which the driver would retry for minutes.
    return JSONResponse(json.loads(answer.body) | {"data": {"sqlState": "42000"}})


async def load(request):
    """Fills a table from a JSON file, as fakesnow takes seconds to parse a long INSERT."""
    table, file = await request.json()
    shared_fs.duck_conn.cursor().execute(f"INSERT INTO {table} BY NAME FROM read_json('{file}')")
    return JSONResponse({})


if __name__ == "__main__":
    app.router.routes.insert(0, Route("/session/v1/login-request", login, methods=["POST"]))
    app.router.routes.insert(0, Route("/queries/v1/query-request", query, methods=["POST"]))
    app.router.routes.insert(0, Route("/load", load, methods=["POST"]))
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    threading.Thread(target=server.run, args=([listener],), daemon=True).start()
    print(listener.getsockname()[1], flush=True)
    sys.stdin.read()
