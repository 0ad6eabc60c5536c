import asyncio
import socket

import pytest

wire = pytest.importorskip("upliftrec.server.wire", exc_type=ImportError)


def test_the_writes_of_one_turn_leave_together_and_closing_loses_none():
    async def exchange():
        loop, sent_early = asyncio.get_running_loop(), []

        class Answer(asyncio.Protocol):
            def connection_made(self, transport):
                self.transport = transport

            def data_received(self, data):
                self.transport.write(b"head ")
                try:
                    sent_early.append(client.recv(100))
                except BlockingIOError:
                    self.transport.write(data)
                if data == b"last":
                    self.transport.close()

        async with await loop.create_server(Answer, "127.0.0.1", 0) as server:
            with socket.create_connection(server.sockets[0].getsockname()) as client:
                client.setblocking(False)
                answers = []
                for body in (b"first", b"last"):
                    client.send(body)
                    answers.append(await asyncio.wait_for(loop.sock_recv(client, 100), 10))
        return sent_early, answers

    with asyncio.Runner(loop_factory=wire.OneWriteLoop) as runner:
        assert runner.run(exchange()) == ([], [b"head first", b"head last"])
