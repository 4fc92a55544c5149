"""Callers of the example."""

import http.client, itertools, json, threading, time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

Answer = namedtuple("Answer", "route status sent took")


class Shop:
    def __init__(self, port):
        self.port, self.keys = port, itertools.count(1)
        self.routes = {
            # Each product is asked for once, so it takes both Redis and PostgreSQL.
            "GET /products": lambda: self.send(f"/products/{next(self.keys)}"),
            "GET /orders": lambda: self.send("/orders/0"),
            "POST /orders": self.order,
            "GET /shipping": lambda: self.send("/shipping/1"),
        }

    def send(self, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request("POST" if body else "GET", path, body and json.dumps(body), {"content-type": "application/json"})
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def order(self, **fields):
        key = next(self.keys)
        return self.send("/orders", {"key": key, "product": key, "quantity": 1, **fields})

    def circuits(self):
        return dict(json.loads(self.send("/circuits")[1]))

    def call(self, route):
        sent = time.monotonic()
        return Answer(route, self.routes[route]()[0], sent, time.monotonic() - sent)


def at_once(count, call):
    barrier = threading.Barrier(count)
    with ThreadPoolExecutor(count) as pool:
        calls = [pool.submit(lambda: (barrier.wait(), call())[1]) for _ in range(count)]
    return [call.result() for call in calls]


class Traffic:
    """Calls each route 20 times a second, however slowly it answers."""

    def __init__(self, shop):
        self.shop, self.calls, self.is_over = shop, [], threading.Event()
        self.thread = threading.Thread(target=self.run)

    def run(self):
        with ThreadPoolExecutor(200) as pool:
            while not self.is_over.wait(0.05):
                self.calls += [pool.submit(self.shop.call, route) for route in self.shop.routes]

    def answers(self):
        return [call.result() for call in list(self.calls) if call.done()]

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.is_over.set()
        self.thread.join()
