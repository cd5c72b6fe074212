"""Stands before a server on loopback, to delay and record requests, or answer in its place."""

import asyncio
import re
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

_REQUEST_LINE = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (\S+) HTTP/1\.1\r\n")
_PIECE = 1 << 20


@dataclass
class Request:
    method: str
    target: str
    began: float
    ended: float


def longest_chain(requests):
    """The most requests of which no two overlap: the round trips that were waited for in turn."""
    count, free_at = 0, float("-inf")
    for request in sorted(requests, key=lambda request: request.ended):
        if request.began >= free_at:
            count, free_at = count + 1, request.ended
    return count


@dataclass
class Proxy:
    """`answer(request)` may give a status and a body, to send in place of the server's."""

    server_port: int
    delay: float = 0
    answer: object = lambda request: None
    endpoint: str = ""
    requests: list = field(default_factory=list)

    def take_requests(self):
        taken, self.requests = self.requests, []
        return taken

    async def serve(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self.server_port)
        request = None

        async def pass_answers():
            with suppress(ConnectionError):
                while data := await from_server.read(_PIECE):
                    request.ended = time.monotonic()
                    to_client.write(data)
                    await to_client.drain()
            to_client.close()

        answers, is_answered = asyncio.create_task(pass_answers()), False
        with suppress(ConnectionError, asyncio.CancelledError):
            while data := await from_client.read(_PIECE):
                if line := _REQUEST_LINE.match(data):
                    now = time.monotonic()
                    request = Request(line[1].decode(), line[2].decode(), now, now + self.delay)
                    self.requests.append(request)
                    await asyncio.sleep(self.delay)
                    if is_answered := self.answer(request):
                        to_client.write(_response(request, *is_answered))
                if not is_answered:
                    to_server.write(data)
                    await to_server.drain()
        answers.cancel()
        to_server.close()
        to_client.close()


def _response(request, status, body):
    head = f"HTTP/1.1 {status} Proxy\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    return head.encode() + (b"" if request.method == "HEAD" else body)


@contextmanager
def proxy_before(endpoint, delay=0):
    proxy, ready = Proxy(int(endpoint.rpartition(":")[2]), delay), threading.Event()
    stopping = threading.Event()

    async def run():
        server = await asyncio.start_server(proxy.serve, "127.0.0.1", 0, backlog=1024)
        proxy.endpoint = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        ready.set()
        await asyncio.to_thread(stopping.wait)
        server.close()

    thread = threading.Thread(target=asyncio.run, args=[run()], daemon=True)
    thread.start()
    ready.wait()
    try:
        yield proxy
    finally:
        stopping.set()
        thread.join()
