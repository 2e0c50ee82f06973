"""mock_kafka.py [CERTIFICATE KEY PASSWORD]: librdkafka's mock cluster, with the topic shunt-clicks.

It prints its brokers, and then obeys the lines `down BROKER`, `up BROKER` and `hang-up`. The mock has neither TLS
nor SASL, so with a certificate it has one broker, and prints a second line: a front that asks for both.
"""

import ctypes
import socket
import ssl
import struct
import sys
import threading

PRODUCE, METADATA, SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 0, 3, 17, 18, 36
SASL_FAILED, TRANSPORT_ERROR = 58, -195


def read_frame(stream):
    (length,) = struct.unpack(">i", stream.read(4))
    return stream.read(length)


def framed(body):
    return struct.pack(">i", len(body)) + body


def front(client, context, broker, own_port, password):
    with context.wrap_socket(client, server_side=True) as outer, socket.create_connection(broker) as inner:
        requests, answers, signed_in = outer.makefile("rb"), inner.makefile("rb"), False
        while True:
            request = read_frame(requests)
            (kind, version), number = struct.unpack(">hh", request[:4]), request[4:8]
            if kind == SASL_HANDSHAKE:
                answer = number + struct.pack(">hih", 0, 1, 5) + b"PLAIN"
            elif kind == SASL_AUTHENTICATE:
                signed_in = request.endswith(b"\0me\0" + password.encode())
                answer = number + struct.pack(">hhi", 0 if signed_in else SASL_FAILED, -1, 0)
            elif kind == API_VERSIONS and version >= 3:
                answer = number + struct.pack(">hi3h", 35, 1, API_VERSIONS, 0, 0)
            elif kind == API_VERSIONS or signed_in:
                inner.sendall(framed(request))
                answer = read_frame(answers)
            else:
                return
            if kind == API_VERSIONS and version < 3:
                (count,) = struct.unpack(">i", answer[6:10])
                sasl = struct.pack(">i6h", count + 2, SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0)
                answer = answer[:6] + sasl + answer[10:]
            elif kind == METADATA:
                answer = answer.replace(*(b"127.0.0.1" + struct.pack(">i", port) for port in (broker[1], own_port)))
            outer.sendall(framed(answer))


def serve_front(listener, broker, certificate, key, password):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    threading.excepthook = lambda _: None  # A client may leave at any point.
    while True:
        arguments = (listener.accept()[0], context, broker, listener.getsockname()[1], password)
        threading.Thread(target=front, args=arguments, daemon=True).start()


def main():
    library = ctypes.CDLL("librdkafka.so.1")
    for name in ("new", "mock_cluster_new"):
        getattr(library, f"rd_kafka_{name}").restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    client = ctypes.c_void_p(library.rd_kafka_new(0, None, None, ctypes.c_size_t(0)))
    count = 1 if sys.argv[1:] else 3
    cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(client, count))
    # A partition of the mock keeps only its last 5 MB.
    library.rd_kafka_mock_topic_create(cluster, b"shunt-clicks", 64, count)
    brokers = library.rd_kafka_mock_cluster_bootstraps(cluster).decode()
    print(brokers, flush=True)
    if sys.argv[1:]:
        listener = socket.create_server(("127.0.0.1", 0))
        broker = ("127.0.0.1", int(brokers.rpartition(":")[2]))
        threading.Thread(target=serve_front, args=(listener, broker, *sys.argv[1:]), daemon=True).start()
        print(f"127.0.0.1:{listener.getsockname()[1]}", flush=True)
    for line in sys.stdin:
        match line.split():
            case ["hang-up"]:
                library.rd_kafka_mock_push_request_errors(cluster, PRODUCE, ctypes.c_size_t(2), *[TRANSPORT_ERROR] * 2)
            case [state, broker]:
                getattr(library, f"rd_kafka_mock_broker_set_{state}")(cluster, int(broker))


main()
