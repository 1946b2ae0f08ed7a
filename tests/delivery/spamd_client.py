"""A minimal client of the spamd protocol, for requests that spamc cannot make."""

import socket
from contextlib import suppress

PING, PONG = b"PING SPAMC/1.5\r\n\r\n", b"SPAMD/1.5 0 PONG\r\n"


def format_request(message, command=b"CHECK", headers=b""):
    length = b"Content-length: %d\r\n\r\n" % len(message)
    return command + b" SPAMC/1.5\r\n" + headers + length + message


def open_connection(server, data=b""):
    client = socket.create_connection(("127.0.0.1", server.port), timeout=120)
    client.sendall(data)
    return client


def read_response(client):
    with client, client.makefile("rb") as stream:
        return stream.read()


def send_request(server, data):
    client = open_connection(server, data)
    client.shutdown(socket.SHUT_WR)
    return read_response(client)


def is_responding(server):
    with suppress(OSError):
        return send_request(server, PING) == PONG
