"""Calls a gRPC server through a gateway that admits three calls.

Arguments: the server's port, the gateway's port and, for TLS, the authority's certificate.
"""

import queue
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

server_port, gateway_port, *authority = sys.argv[1:]
PATIENCE = 60


def echo(message, context):
    if not message:
        context.abort(grpc.StatusCode.NOT_FOUND, "nothing to echo")
    context.set_trailing_metadata([("length", str(len(message)))])
    return message


def failure(call):
    try:
        call()
    except grpc.RpcError as error:
        return error.code(), error.details()


methods = {
    "Once": grpc.unary_unary_rpc_method_handler(echo),
    "Each": grpc.stream_stream_rpc_method_handler(lambda messages, _: (message for message in messages)),
}
server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("Echo", methods)])
server.add_insecure_port(f"127.0.0.1:{server_port}")
server.start()

target = f"127.0.0.1:{gateway_port}"
if authority:
    channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(Path(authority[0]).read_bytes()))
else:
    channel = grpc.insecure_channel(target)
once = channel.unary_unary("/Echo/Once")

large = b"x" * 3_000_000
reply, call = once.with_call(large, PATIENCE)
assert reply == large and ("length", "3000000") in call.trailing_metadata()
assert failure(lambda: once(b"", PATIENCE)) == (grpc.StatusCode.NOT_FOUND, "nothing to echo")

outbox = queue.Queue()
replies = channel.stream_stream("/Echo/Each")(iter(outbox.get, None), PATIENCE)
for message in [b"first", b"second"]:
    outbox.put(message)
    assert next(replies) == message
outbox.put(None)
assert list(replies) == [] and replies.code() == grpc.StatusCode.OK

assert failure(lambda: once(large, PATIENCE)) == (grpc.StatusCode.RESOURCE_EXHAUSTED, "rate limit exceeded")
channel.close()
server.stop(None).wait()
print("done")
