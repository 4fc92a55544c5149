"""Takes the example through bursts and outages. Its one argument is the example's program."""

import contextlib, pathlib, subprocess, sys, tempfile, time
from collections import Counter

import servers
from servers import wait_until
from traffic import Shop, Traffic, at_once

POOL_SIZE = 10
# The example's timeout for every route, in seconds. Those of its dependencies are shorter.
TIMEOUT = 2
NEEDS = {"postgres": ["GET /products", "GET /orders", "POST /orders"], "redis": [], "shipping": ["GET /shipping"]}


def sql(statement):
    return subprocess.check_output([*PSQL, "--command", statement], text=True).strip()


@contextlib.contextmanager
def locked(statement):
    with subprocess.Popen(PSQL, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as session:
        print(f"BEGIN; {statement}; SELECT 'locked';", file=session.stdin, flush=True)
        assert session.stdout.readline() == "locked\n"
        yield


def assert_closed():
    assert set(shop.circuits().values()) == {"closed"}, shop.circuits()


def callers_mistakes_open_no_circuit():
    for _ in range(30):
        assert shop.send("/orders/-1")[0] == shop.send("/products/-1")[0] == shop.send("/shipping/2")[0] == 404
        assert shop.order(key=0)[0] == shop.order(quantity=1000)[0] == 409
    assert_closed()
    assert sql("SELECT count(*) FROM products WHERE stock < 100") == "0", "a failed transaction took stock"


def burst_opens_no_circuit(size):
    # The lock keeps the first calls in the pool until the rest have come, so that the guard must turn some away.
    with locked("LOCK orders; SET idle_in_transaction_session_timeout = 500"):
        answers = at_once(size, lambda: shop.call("GET /orders"))
    statuses = Counter(answer.status for answer in answers)
    assert statuses.keys() == {200, 503}, statuses
    assert max(answer.took for answer in answers) < TIMEOUT
    assert_closed()
    assert shop.call("GET /orders").status == 200
    print(f"a burst of {size}: {dict(statuses)}")


def writes_that_time_out_behind_a_lock_are_given_up():
    with locked("UPDATE products SET stock = stock WHERE id = 0"):
        statuses = {status for status, _ in at_once(5, lambda: shop.order(product=0))}
        # The database's own timeout may come first, and that is a 500.
        assert statuses <= {500, 504}, statuses
        waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
        wait_until("the database gives up too", lambda: sql(waiting) == "0", seconds=10)
    assert sql("SELECT count(*) FROM orders WHERE product = 0") == "1"


def outage(name, what, begin, end):
    with Traffic(shop) as traffic:
        time.sleep(1)
        begin()
        wait_until(f"the circuit of {name} opens", lambda: shop.circuits()[name] != "closed")
        # Long enough for a probe to fail.
        time.sleep(7)
        end()
        wait_until(f"the circuit of {name} closes", lambda: shop.circuits()[name] == "closed")
        closed = time.monotonic()
        time.sleep(2.5)
    answers = traffic.answers()
    failed = [answer for answer in answers if answer.status >= 300]
    slowest = max(answer.took for answer in answers)
    late = max([answer.sent - closed for answer in failed] + [0])
    print(f"{name} {what}: {len(failed)} of {len(answers)} calls failed, the slowest answer took {slowest:.2f} s, "
          f"and every route was back {late:.2f} s after the circuit")
    assert {answer.route for answer in failed} == set(NEEDS[name]), Counter(answer[:2] for answer in failed)
    assert slowest < TIMEOUT and late < 1
    assert_closed()


with tempfile.TemporaryDirectory() as work, contextlib.ExitStack() as running:
    dependencies = postgres, redis, shipping = servers.postgres(work), servers.redis(work), servers.shipping(work)
    database = f"postgres://shop@127.0.0.1:{postgres.port}/postgres"
    orders = servers.orders(work, sys.argv[1], DATABASE_URL=database, REDIS_URL=f"redis://127.0.0.1:{redis.port}",
                            SHIPPING_URL=f"http://127.0.0.1:{shipping.port}")
    for server in (*dependencies, orders):
        running.callback(server.end)
        server.start()
    PSQL = ["psql", "--no-psqlrc", "--quiet", "--tuples-only", "--no-align", database]
    wait_until("postgres is ready", lambda: subprocess.run(["pg_isready", "--quiet", "--dbname", database]).returncode == 0)
    sql((pathlib.Path(__file__).parents[1] / "schema.sql").read_text())
    sql("INSERT INTO products SELECT id, 'tea', 100 FROM generate_series(0, 100000) id; INSERT INTO orders VALUES (0, 0, 1)")
    shop = Shop(orders.port)

    callers_mistakes_open_no_circuit()
    burst_opens_no_circuit(5 * POOL_SIZE)
    burst_opens_no_circuit(100)
    writes_that_time_out_behind_a_lock_are_given_up()
    for server in dependencies:
        outage(server.name, "is stopped", server.pause, server.resume)
        outage(server.name, "restarts", server.end, server.start)

    log = open(orders.log).read()
    assert "circuit" in log, f"the log is not being written:\n{log}"
    assert "blocked its thread" not in log and "panicked" not in log, log
