"""gRPC's C core as a peer: `serve`, or `call PATH HEX COUNT ADDRESS...`. peer.rs has the same methods in Rust."""

import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc


def deadline(context):
    """A protobuf string that says whether the call has a deadline."""
    left = context.time_remaining()
    text = b"deadline" if left is not None and left < 1e6 else b"none"
    return bytes([10, len(text)]) + text


def list_features(_, context):
    for _ in range(10):
        yield deadline(context)
        time.sleep(0.1)


def subscribe(_, context):
    time.sleep(0.3)
    yield deadline(context)


def hang_after_head(_, context):
    context.send_initial_metadata(())
    threading.Event().wait()


def fail_after_head(_, context):
    context.send_initial_metadata(())
    context.abort(grpc.StatusCode.UNAVAILABLE, "in the trailers")


def serve():
    methods = {
        "Get": grpc.unary_unary_rpc_method_handler(lambda _, context: deadline(context)),
        "GetStreamStats": grpc.unary_unary_rpc_method_handler(hang_after_head),
        "Fail": grpc.unary_unary_rpc_method_handler(fail_after_head),
        "ListFeatures": grpc.unary_stream_rpc_method_handler(list_features),
        "Subscribe": grpc.unary_stream_rpc_method_handler(subscribe),
    }
    server = grpc.server(
        ThreadPoolExecutor(16),
        handlers=[grpc.method_handlers_generic_handler("test.Peer", methods)],
        options=[("grpc.max_receive_message_length", 1024)],
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    # The pipe closes however the test ends.
    sys.stdin.read()
    os._exit(0)


def call(path, message, count, *addresses):
    """Prints each call's code, going round the addresses and retrying `UNAVAILABLE`."""
    retry = {
        "maxAttempts": 5,
        "initialBackoff": "0.1s",
        "maxBackoff": "1s",
        "backoffMultiplier": 2,
        "retryableStatusCodes": ["UNAVAILABLE"],
    }
    config = {"loadBalancingConfig": [{"round_robin": {}}], "methodConfig": [{"name": [{}], "retryPolicy": retry}]}
    options = [
        ("grpc.service_config", json.dumps(config)),
        ("grpc.enable_http_proxy", 0),
        # The default is the list of addresses, which is no valid authority.
        ("grpc.default_authority", "localhost"),
    ]
    with grpc.insecure_channel("ipv4:" + ",".join(addresses), options) as channel:
        for _ in range(int(count)):
            try:
                channel.unary_unary(path)(bytes.fromhex(message), timeout=10)
                print(0)
            except grpc.RpcError as error:
                print(error.code().value[0])


{"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
