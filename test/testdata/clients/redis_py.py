"""Appends 1, 2, 3 and so on to a list, and listens on a channel, until SIGTERM.

Every option but the address and the password is redis-py's default.
"""

import signal
import sys
import threading
import time

import redis

name, port, password = sys.argv[1:]
client = redis.Redis(host="127.0.0.1", port=int(port), password=password)
stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())


def listen():
    subscriber = client.pubsub(ignore_subscribe_messages=True)
    subscriber.subscribe(name)
    while not stopping.is_set():
        try:
            message = subscriber.get_message(timeout=0.1)
        except redis.ConnectionError:
            # redis-py reports any close. The next call connects and subscribes again.
            print("the subscriber was closed", flush=True)
            time.sleep(0.1)
            continue
        if message:
            print("heard", message["data"].decode(), flush=True)


listener = threading.Thread(target=listen, daemon=True)
listener.start()
written = 0
while not stopping.is_set():
    written += 1
    client.rpush(name, written)
    time.sleep(0.01)
listener.join()
print("wrote", written)
