"""The wire between qmodel and real Blender, with faults put in its way."""

import json
import math
import os
import random
import shutil
import signal
import sys
import threading
from contextlib import closing, contextmanager

import pytest
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st

from blender_addon.door import Door
from qmodel.bundled import bundled
from qmodel.errors import QModelError
from qmodel.perception.space import Categories, Interval
from qmodel.perception.triples import Sense, Triple
from qmodel.worlds import link, wire
from qmodel.worlds.blender import BlenderWorld
from qmodel.worlds.keys import load_keys, load_server_keys, make_keys
from qmodel.worlds.process import Child
from qmodel.worlds.world import Snapshot

pytestmark = pytest.mark.blender

BALL = bundled("scenarios") / "ball" / "scene.py"
SERVE = """
import sys, bpy
from pathlib import Path
from blender_addon.headless import open_scene
from blender_addon.server import Server
from blender_addon.stage import Stage
from qmodel.worlds.keys import load_server_keys
open_scene(Path(sys.argv[1]))
keys = [load_server_keys(Path(folder)) for folder in sys.argv[3:]]
server = Server(Stage(bpy.context.scene), sys.argv[2], *keys)
print(server.address, flush=True)
while True:
    server.serve()
"""
seeded = settings(max_examples=60)


@contextmanager
def serving(address=wire.LOOPBACK, *keys):
    with closing(Child("Blender", [sys.executable, "-c", SERVE, BALL, address, *keys])) as child:
        yield child.expect(r"^tcp://\S+$", 60)[0]


@pytest.fixture(scope="module")
def address():
    with serving() as served:
        yield served


@contextmanager
def plain_socket(kind):
    with zmq.Context() as context, context.socket(kind) as socket:
        socket.linger, socket.rcvtimeo = 0, 10_000
        yield socket


@contextmanager
def by_hand(address):
    """A client that sends what it is told to, after a proper hello."""
    with plain_socket(zmq.REQ) as socket:
        socket.connect(address)
        header = {"protocol": wire.PROTOCOL, "client": "by hand", "n": 0}

        def ask(raw=None, **fields):
            header["n"] += 1
            socket.send(json.dumps(header | fields).encode() if raw is None else raw)
            return json.loads(socket.recv())

        header["run"] = ask(op="hello")["run"]
        try:
            yield ask
        finally:
            ask(op="bye")


@contextmanager
def bad_network(address, faults):
    """A relay that loses, repeats and delays messages both ways, and notes each in `faults`."""
    chance, done = random.Random(0), threading.Event()

    def relay():
        late = []
        while not done.is_set():
            for source in zmq.select([front, back], [], [], 0.01)[0]:
                parcel = (back if source is front else front, source.recv_multipart())
                fault = chance.choice(["lost", "repeated", "late", *["none"] * 5])
                faults.append(fault)
                now = [parcel] * {"none": 1, "repeated": 2}.get(fault, 0)
                if fault == "late":
                    late.append(parcel)
                elif late and chance.random() < 0.3:
                    now.append(late.pop(0))
                for onward, frames in now:
                    onward.send_multipart(frames)

    with plain_socket(zmq.ROUTER) as front, plain_socket(zmq.DEALER) as back:
        front.bind(wire.LOOPBACK)
        back.connect(address)
        near_end = front.last_endpoint.decode()
        thread = threading.Thread(target=relay)
        thread.start()
        try:
            yield near_end
        finally:
            done.set()
            thread.join()


def lesson(world):
    plan = {0: ["move ball to air"], 40: ["drop ball"]}
    return [world.reset(4), *(world.step(plan.get(i, [])) for i in range(100))]


def test_lost_late_and_repeated_messages_change_nothing(monkeypatch):
    monkeypatch.setattr(link, "RESEND", 0.02)
    faults = []
    with serving() as address:
        with BlenderWorld(address) as world:
            expected = lesson(world)
        with bad_network(address, faults) as relayed, BlenderWorld(relayed) as world:
            assert lesson(world) == expected
    assert all(faults.count(fault) > 10 for fault in ("lost", "repeated", "late"))


def test_a_second_client_is_named_and_the_first_goes_on(address):
    with BlenderWorld(address) as first:
        first.reset()
        with pytest.raises(QModelError, match="another client"):
            BlenderWorld(address)
        assert first.step().time == pytest.approx(1 / 60, abs=1e-6)
    with BlenderWorld(address) as next_one:
        assert next_one.reset().time == 0


def test_a_client_that_was_killed_does_not_lock_the_next_one_out(address):
    script = "from qmodel.worlds.blender import *; import sys, time\n"
    script += "world = BlenderWorld(sys.argv[1]); print('in', flush=True); time.sleep(60)"
    with closing(Child("Client", [sys.executable, "-c", script, address])) as client:
        client.expect("^in$", 30)
    with BlenderWorld(address) as world:
        assert world.reset().time == 0


def test_a_restarted_blender_is_named():
    with serving() as address:
        world = BlenderWorld(address)
    with world, serving(address), pytest.raises(QModelError, match="restarted"):
        world.step()


def test_another_protocol_is_named_by_both_ends(address, monkeypatch):
    with by_hand(address) as ask:
        assert "protocol 0 and the add-on protocol 1" in ask(op="step", protocol=0)["error"]
    monkeypatch.setattr(wire, "PROTOCOL", 2)
    with pytest.raises(QModelError, match="protocol 2 and the add-on protocol 1"):
        BlenderWorld(address)


@pytest.mark.parametrize(
    ("blow", "message"), [(signal.SIGKILL, "Blender died"), (signal.SIGSTOP, "silent for 2 s")]
)
def test_a_dead_or_frozen_blender_is_a_short_error_and_is_ended(blow, message):
    with BlenderWorld(BALL, patience=2) as world:
        world.reset()
        os.kill(world.pid, blow)
        with pytest.raises(QModelError, match=message):
            world.step()
        with pytest.raises(QModelError, match="never answered"):
            world.step()
    with pytest.raises(ProcessLookupError):
        os.kill(world.pid, 0)


def test_an_address_where_nothing_answers_is_named():
    with plain_socket(zmq.ROUTER) as mute:
        mute.bind(wire.LOOPBACK)
        with pytest.raises(QModelError, match="Check that the add-on is serving"):
            BlenderWorld(mute.last_endpoint.decode(), patience=0.25)
    with pytest.raises(QModelError, match="Cannot connect"):
        BlenderWorld("tcp://127.0.0.1")


def test_bad_requests_get_errors_and_the_world_stays_as_it_was(address):
    huge_window = {"space": [], "window": 10**9, "smoothing": 1, "tolerance": 0, "margin": 0}
    with by_hand(address) as ask:
        ask(op="reset", seed=0, noise=0, clumsy=0)
        for raw in [b"", b"\xff\xfe\x00", b"[]", b"{}", b"[" * 100_000, b'{"n": true}']:
            assert "error" in ask(raw)
        assert "over the limit" in ask(b" " * wire.MAX_MESSAGE + b"{}")["error"]
        assert "late" in ask(op="step", actions=[], n=1)["error"]
        for op in ["close", "__class__", "stage", "_answer"]:
            assert "no request" in ask(op=op)["error"]
        assert "no action" in ask(op="step", actions=["push ball", "location ball"])["error"]
        assert (
            "no variable"
            in ask(op="watch", senses={"ball.data": huge_window | {"window": 1}})["error"]
        )
        assert "window" in ask(op="watch", senses={"ball.speed": huge_window})["error"]
        assert "0 to 1" in ask(op="reset", seed=0, noise=math.nan, clumsy=0)["error"]
        row = ask(op="step", actions=[])
    assert row["time"] == pytest.approx(1 / 60, abs=1e-6) and row["values"]["ball.speed"] == 0


def test_a_message_over_the_limit_is_refused_before_it_is_sent(address):
    with BlenderWorld(address) as world:
        with pytest.raises(QModelError, match="over the limit"):
            world.watch({"x" * wire.MAX_MESSAGE: Sense(())})
        assert world.reset().time == 0


WORDS = st.sampled_from(["push ball", "ball.speed", "space", "window", "low", "values"]) | st.text()
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)
FIELDS = st.sampled_from(["seed", "noise", "clumsy", "actions", "senses", "run", "protocol", "op"])


def test_any_request_is_answered_and_time_passes_only_in_steps(address):
    sound = {"seed": 1, "noise": 0, "clumsy": 0, "actions": [], "senses": {}}
    with by_hand(address) as ask:

        @seeded
        @given(
            st.sampled_from(["reset", "step", "watch"]),
            st.dictionaries(FIELDS, ANY_JSON, max_size=2),
        )
        def probe(op, fields):
            ask(op="hello")  # The last probe may have been a proper goodbye.
            ask(op="reset", **sound)
            reply = ask(**{"op": op, **sound, **fields})
            steps = 2 if reply.get("time") else 1
            assert ask(op="step", actions=[])["time"] == pytest.approx(steps / 60, abs=1e-6)

        probe()


NUMBERS = st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.dictionaries(st.text(), NUMBERS | st.text() | st.just(math.nan), max_size=3)
TRIPLES = st.dictionaries(st.text(), st.builds(Triple, *[st.integers(-1, 1)] * 3), max_size=3)
TEXTS = st.lists(st.text(), max_size=3).map(tuple)
ENDS = st.just(-math.inf) | NUMBERS, st.just(math.inf) | NUMBERS, st.booleans(), st.booleans()
SPACES = st.lists(st.builds(Interval, *ENDS) | st.builds(Categories, TEXTS), max_size=3).map(tuple)
SENSES = st.builds(Sense, SPACES, st.integers(0, 99), st.integers(1, 99), *[st.floats(0, 9)] * 2)


@seeded
@given(
    st.builds(Snapshot, NUMBERS, VALUES, TEXTS, VALUES, st.none() | TRIPLES, st.booleans()),
    st.dictionaries(st.text(), SENSES, max_size=2),
)
def test_snapshots_and_senses_cross_the_wire_unchanged(snapshot, senses):
    assert wire.unpack_snapshot(wire.decode(wire.encode(wire.pack_snapshot(snapshot)))) == snapshot
    assert wire.unpack_senses(wire.decode(wire.encode(wire.pack_senses(senses)))) == senses


@pytest.mark.parametrize("everywhere", ["tcp://0.0.0.0:*", "tcp://*:*", "tcp://[::]:*"])
def test_only_loopback_is_served_without_keys(everywhere):
    with pytest.raises(QModelError, match="Only loopback"):
        Door(everywhere)


def test_ipv6_works_at_both_ends():
    with serving("tcp://[::1]:*") as address, BlenderWorld(address, patience=5) as world:
        assert address.startswith("tcp://[::1]:") and world.reset().time == 0


def test_localhost_still_finds_a_server_on_ipv4(address):
    with BlenderWorld(address.replace("127.0.0.1", "localhost"), patience=5) as world:
        assert world.reset().time == 0


def test_curve_lets_in_known_clients_only(tmp_path):
    make_keys(ours := tmp_path / "ours")
    make_keys(strangers := tmp_path / "strangers")
    shutil.copy(ours / "blender.key", strangers)
    with serving(wire.LOOPBACK, ours) as address:
        for keys in [None, load_keys(strangers)]:
            with pytest.raises(QModelError, match="same keys"):
                BlenderWorld(address, keys=keys, patience=0.5)
        with BlenderWorld(address, keys=load_keys(ours)) as world:
            assert world.reset().time == 0


def test_keys_are_private_and_never_overwritten_and_a_missing_one_is_named(tmp_path):
    with pytest.raises(QModelError, match=r"no key at .*qmodel\.key_secret"):
        load_keys(tmp_path)
    make_keys(tmp_path)
    assert [path.stat().st_mode & 0o077 for path in tmp_path.glob("*_secret")] == [0, 0]
    with pytest.raises(QModelError, match="already"):
        make_keys(tmp_path)
    (tmp_path / "qmodel.key").unlink()
    with pytest.raises(QModelError, match="no client's"):
        load_server_keys(tmp_path)
