"""One process of the daemon. It reads from many clients, and classifies one message at a time."""

import asyncio
import errno
import logging
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property

from spamnb.delivery.audit import describe_error
from spamnb.delivery.spamd.request import Request, RequestError, parse_request
from spamnb.delivery.spamd.response import (
    CONSTANT_RESPONSES,
    format_error_response,
    handle_request,
)
from spamnb.delivery.spamd.settings import Settings
from spamnb.spam.filter import SpamFilter

CHUNK_BYTES = 64 * 1024
# A worker buffers at most this many messages of the maximum size.
MAX_BUFFERED_MESSAGES = 4
# A slow client may never be idle, so a whole request is limited to this many idle timeouts.
REQUEST_TIMEOUT_FACTOR = 10
LINGER_SECONDS = 2
ACCEPT_RETRY_SECONDS = 1
# After a stop signal, requests that are unfinished for this long get EX_TEMPFAIL.
GRACE_PERIOD_SECONDS = 4

logger = logging.getLogger(__name__)


class _RequestHandler:
    """Handle requests on one connection to the model, which is opened at the first request."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @cached_property
    def spam_filter(self) -> SpamFilter:
        return self.settings.open_filter()

    def get_response(self, request: Request) -> bytes:
        try:
            return handle_request(self.spam_filter, request, self.settings)
        except RequestError as error:
            return _reject_request(error)
        except Exception as error:
            logger.error("%s failed: %s", request.command, describe_error(error))
            failure = RequestError("the filter failed: see its log", os.EX_TEMPFAIL)
            return format_error_response(failure)

    def close(self) -> None:
        if "spam_filter" in vars(self):
            self.spam_filter.close()


class Worker:
    def __init__(self, listener: socket.socket, settings: Settings) -> None:
        self.listener = listener
        self.settings = settings
        # TELL may wait for another writer, so it has its own thread and its own connection.
        self.check_handler = _RequestHandler(settings)
        self.tell_handler = _RequestHandler(settings)
        self.tell_executor = ThreadPoolExecutor(1)
        self.buffers: dict[asyncio.Task[None], bytearray] = {}
        self.deadlines: set[asyncio.Timeout] = set()

    async def run(self, shutdown_read_fd: int) -> None:
        """Serve until a signal arrives or `shutdown_read_fd` reaches EOF, then finish requests."""
        self.loop = asyncio.get_running_loop()
        self.stop_event = asyncio.Event()
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            self.loop.add_signal_handler(signal_number, self.stop_event.set)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal_number])
        self.loop.add_reader(shutdown_read_fd, self.stop_event.set)
        self._start_accepting()
        await self.stop_event.wait()
        self.loop.remove_reader(shutdown_read_fd)
        self.loop.remove_reader(self.listener)
        # Clients in the listen backlog have already sent their mail.
        while len(self.buffers) < self.settings.max_connections and self._accept_client():
            pass
        self.listener.close()
        if self.buffers:
            await asyncio.wait(self.buffers, timeout=GRACE_PERIOD_SECONDS)
        for deadline in self.deadlines:
            if not deadline.expired():
                deadline.reschedule(0)
        await asyncio.gather(*self.buffers)
        # This waits for a TELL that is still blocked. The parent then kills the process.
        await self.loop.run_in_executor(self.tell_executor, self.tell_handler.close)
        self.check_handler.close()

    def _start_accepting(self) -> None:
        if not self.stop_event.is_set():
            self.loop.add_reader(self.listener, self._accept_client)

    def _accept_client(self) -> bool:
        """Accept only one client, which leaves the next to whichever worker is idle."""
        try:
            client, _ = self.listener.accept()
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM):
                # The listener stays readable, so retrying at once would be a busy loop.
                logger.error("cannot accept a connection: %s", error.strerror)
                self.loop.remove_reader(self.listener)
                self.loop.call_later(ACCEPT_RETRY_SECONDS, self._start_accepting)
            return False
        client.setblocking(False)
        if len(self.buffers) >= self.settings.max_connections:
            with client, suppress(OSError):
                client.send(_reject_request(RequestError("too many connections", os.EX_TEMPFAIL)))
            return True
        buffer = bytearray()
        task = self.loop.create_task(self._handle_connection(client, buffer))
        self.buffers[task] = buffer
        task.add_done_callback(self.buffers.pop)
        return True

    async def _handle_connection(self, client: socket.socket, buffer: bytearray) -> None:
        with client, suppress(OSError):
            try:
                response = await self._get_response(client, buffer)
            except RequestError as error:
                buffer.clear()
                response = _reject_request(error)
            async with asyncio.timeout(self.settings.idle_timeout_seconds):
                await self.loop.sock_sendall(client, response)
            client.shutdown(socket.SHUT_WR)
            # Closing with unread bytes resets the connection, and the client can lose the response.
            async with asyncio.timeout(LINGER_SECONDS):
                while await self._receive_chunk(client):
                    pass

    async def _get_response(self, client: socket.socket, buffer: bytearray) -> bytes:
        deadline = asyncio.timeout(REQUEST_TIMEOUT_FACTOR * self.settings.idle_timeout_seconds)
        self.deadlines.add(deadline)
        try:
            async with deadline:
                request = await self._read_request(client, buffer)
                return b"" if request is None else await self._dispatch_request(request)
        except TimeoutError:
            raise RequestError("timed out before the request was done", os.EX_TEMPFAIL) from None
        finally:
            self.deadlines.remove(deadline)

    async def _dispatch_request(self, request: Request) -> bytes:
        if request.command in CONSTANT_RESPONSES:
            return CONSTANT_RESPONSES[request.command]
        if request.command != "TELL":
            return self.check_handler.get_response(request)
        if not self.settings.allow_tell:
            raise RequestError("TELL needs --allow-tell", os.EX_UNAVAILABLE)
        return await self.loop.run_in_executor(
            self.tell_executor, self.tell_handler.get_response, request
        )

    async def _read_request(self, client: socket.socket, buffer: bytearray) -> Request | None:
        """Return the request, or None if the client sent nothing, as a health check does."""
        max_bytes = self.settings.max_message_bytes
        while True:
            async with asyncio.timeout(self.settings.idle_timeout_seconds):
                chunk = await self._receive_chunk(client)
            buffer += chunk
            if not buffer:
                return None
            if request := parse_request(buffer, not chunk, max_bytes):
                return request
            is_large = len(buffer) > CHUNK_BYTES
            if is_large and self._count_buffered_bytes() > MAX_BUFFERED_MESSAGES * max_bytes:
                raise RequestError("too many large messages at once", os.EX_TEMPFAIL)

    async def _receive_chunk(self, client: socket.socket) -> bytes:
        chunk = await self.loop.sock_recv(client, CHUNK_BYTES)
        if len(chunk) == CHUNK_BYTES:
            await asyncio.sleep(0)  # sock_recv does not yield while bytes are available.
        return chunk

    def _count_buffered_bytes(self) -> int:
        return sum(map(len, self.buffers.values()))


def _reject_request(error: RequestError) -> bytes:
    logger.warning("refused: %s", error)
    return format_error_response(error)
