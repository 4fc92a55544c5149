"""The example and its dependencies, as processes on loopback that can be stopped, continued and restarted."""

import os, shutil, signal, socket, subprocess, sys, time

SHIPPING = """
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/1" else 404)
        self.end_headers()
        self.wfile.write(b"495")
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def wait_until(what, holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, f"waited {seconds} s until {what}"
        time.sleep(0.05)


class Server:
    def __init__(self, name, work, command, quit=signal.SIGKILL, **options):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.name, self.log, self.quit, self.options = name, f"{work}/{name}.log", quit, options
        self.command = [word.replace("{port}", str(self.port)) for word in command]
        self.process = None

    def is_listening(self):
        assert self.process.poll() is None, f"{self.name} has ended:\n{open(self.log).read()}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self):
        with open(self.log, "a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self.options)
        wait_until(f"{self.name} listens", self.is_listening)

    def signal_all(self, number):
        """PostgreSQL's children each have a process group of their own."""
        self.process.send_signal(number)
        subprocess.run(["pkill", f"-{int(number)}", "--parent", str(self.process.pid)])

    def pause(self):
        self.signal_all(signal.SIGSTOP)

    def resume(self):
        self.signal_all(signal.SIGCONT)

    def end(self):
        if self.process and self.process.poll() is None:
            self.resume()
            self.process.send_signal(self.quit)
            self.process.wait()


def postgres(work):
    programs = subprocess.check_output(["pg_config", "--bindir"], text=True).strip()
    data = f"{work}/postgres"
    os.mkdir(data)
    options = {"cwd": data}
    # PostgreSQL refuses to run as root.
    if os.geteuid() == 0:
        options["user"] = "postgres"
        os.chmod(work, 0o755)
        shutil.chown(data, "postgres")
    initdb = [f"{programs}/initdb", "--no-sync", "--auth=trust", "--username=shop", "--locale=C", data]
    subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **options)
    command = [f"{programs}/postgres", "-D", data, "-h", "127.0.0.1", "-p", "{port}", "-k", "", "-F"]
    return Server("postgres", work, command, quit=signal.SIGINT, **options)


def redis(work):
    return Server("redis", work, ["redis-server", "--bind", "127.0.0.1", "--port", "{port}", "--save", ""], cwd=work)


def shipping(work):
    return Server("shipping", work, [sys.executable, "-c", SHIPPING, "{port}"])


def orders(work, program, **variables):
    server = Server("orders", work, [program], env=variables)
    variables["PORT"] = str(server.port)
    return server
