"""Talks to a WebSocket server through a gateway that admits one handshake.

Arguments: the server's port, the gateway's port and, for TLS, the authority's certificate.
"""

import asyncio
import os
import ssl
import sys

import websockets

server_port, gateway_port, *authority = sys.argv[1:]
url = f"{'wss' if authority else 'ws'}://127.0.0.1:{gateway_port}/chat"
options = {"ssl": ssl.create_default_context(cafile=authority[0])} if authority else {}


async def echo(socket):
    async for message in socket:
        if message == "bye":
            await socket.close(4001, "as asked")
        else:
            await socket.send(message)


async def talk():
    async with websockets.serve(echo, "127.0.0.1", int(server_port), subprotocols=["chat"]):
        socket = await websockets.connect(url, subprotocols=["other", "chat"], **options)
        assert socket.subprotocol == "chat"
        for message in ["网关", os.urandom(500_000)]:
            await socket.send(message)
            assert await socket.recv() == message
        await (await socket.ping())
        await socket.send("bye")
        await socket.wait_closed()
        assert (socket.close_code, socket.close_reason) == (4001, "as asked")

        [refusal] = await asyncio.gather(websockets.connect(url, **options), return_exceptions=True)
        assert "HTTP 429" in str(refusal), refusal


asyncio.run(asyncio.wait_for(talk(), 60))
print("done")
