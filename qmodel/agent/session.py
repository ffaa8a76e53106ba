"""A live run: each snapshot is recorded, and then shown to the provisional model."""

import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from tqdm import tqdm

from qmodel.agent.teacher import Script, teach
from qmodel.errors import QModelError
from qmodel.files import write_atomically
from qmodel.learning.assembly import Learned
from qmodel.learning.provisional import Provisional
from qmodel.model.model import Model
from qmodel.trace.record import TRACE, TRUTH, Recorder
from qmodel.trace.trace import Trace
from qmodel.worlds.blender import BlenderWorld
from qmodel.worlds.wire import Finished
from qmodel.worlds.world import Snapshot, World

DEMONSTRATION = "demonstration.txt"


class Session:
    def __init__(self, world: World, folder: Path, resume: str | Path | None = None) -> None:
        self.world, self.folder, self.path = world, folder, folder / TRACE
        self._earlier = Path(resume) if resume else None
        self._recorder: Recorder | None = None
        self.provisional = Provisional(self.trace)
        self.interrupted = False
        self.notes: tuple[str, ...] = ()
        if self._earlier:
            self._open()
        self._resumed = len(self)

    def __len__(self) -> int:
        return len(self._recorder) if self._recorder else 0

    def trace(self) -> Trace:
        return self._open().trace()

    def learn(
        self,
        script: Script | None,
        explore: bool,
        seed: int,
        steps: int | None,
        patience: float | None,
        draw: Callable[[Model], bytes],
    ) -> None:
        """Watch the teacher, or a person at the panel. Explore if asked, or with neither."""
        world, lessons = self.world, []
        if script:
            lessons.append(teach(world, script, seed))
        if not script and not explore and isinstance(world, BlenderWorld) and world.attended:
            lessons.append(self._demonstration(world, seed, draw))
        if explore or not lessons:
            from qmodel.agent.explorer import explore as experiments

            lessons.append(experiments(world, self.trace, seed, steps))
        # The explorer keeps a model of its own, and its own budget.
        watching = not explore or patience is not None
        self._follow(islice(chain(*lessons), None if explore else steps), patience, watching, steps)
        if not len(self):
            raise KeyboardInterrupt

    def pursue(
        self, model: Model, goal: str, script: Script | None, seed: int, steps: int | None
    ) -> tuple[bool, tuple[str, ...]]:
        """Act until the goal is met or given up, after any script. Gives which, and the notes."""
        from qmodel.agent.actor import Actor

        actor = Actor(self.world, model, goal, steps)
        opening = teach(self.world, script or Script.parse("wait 0"), seed)
        self._follow(actor.pursue(opening), None, False, steps)
        return actor.reached, (*self.notes, *actor.notes)

    def pictures(self, learned: Learned, trace: Trace) -> dict[str, bytes]:
        from qmodel.agent.pictures import take_pictures

        if not isinstance(self.world, BlenderWorld):
            self.notes += ("Only a Blender world has pictures.",)
            return {}
        return take_pictures(self.world, learned, trace, self._resumed)

    def close(self) -> None:
        if self._recorder is not None:
            self._recorder.close()

    def _open(self) -> Recorder:
        """The recorder. It is made at the first snapshot, so a false start touches no file."""
        if self._recorder is None:
            earlier = self._earlier
            if earlier and not (earlier / TRACE).is_file():
                raise QModelError(f"There is no {earlier / TRACE} to resume. Give a run's folder.")
            if not earlier or earlier.resolve() != self.folder.resolve():
                self._recorder = Recorder(self.folder)
                if moved := self._recorder.moved:
                    self.notes += (f"The earlier trace is now {moved}.",)
                for name in (TRACE, TRUTH):
                    if earlier and (earlier / name).is_file():
                        write_atomically(self.folder / name, (earlier / name).read_bytes())
            if earlier:
                self.close()
                self._recorder = Recorder(self.folder, resume=True)
        assert self._recorder is not None
        return self._recorder

    def _follow(
        self, snapshots: Iterable[Snapshot], patience: float | None, learn: bool, rows: int | None
    ) -> None:
        """Record until the snapshots end, or nothing has been added for `patience` seconds."""
        provisional, tick, last = self.provisional, 0.0, 0.0
        bar = tqdm(None, "Watching", rows, False, unit=" rows", disable=not sys.stderr.isatty())
        try:
            for row, snapshot in enumerate(snapshots):
                values, actions, first = snapshot.values, snapshot.actions, snapshot.time == 0
                truth, ending = snapshot.truth, snapshot.ending
                self._open().append(snapshot.time, first, values, actions, truth, ending)
                if learn and provisional.see(values, snapshot.triples, actions, first):
                    self.world.watch(provisional.senses)
                tick, last = tick if first else snapshot.time - last, snapshot.time
                if patience and tick and provisional.is_complete(patience / tick):
                    self.notes += (f"Stopped, as nothing was new for {patience:g} s.",)
                    return
                if not bar.disable and row % 16 == 0:
                    size = "states: {}, transitions: {}".format(*provisional.size)
                    bar.set_postfix_str(size if learn else "", refresh=False)
                    bar.update(row - bar.n)
        except KeyboardInterrupt:
            self.interrupted = True
        except Finished:
            return
        except QModelError as error:
            if len(self) == self._resumed:
                raise
            kept = f"{len(self):,} rows are kept: `qmodel learn {self.path}` learns from them."
            raise QModelError(f"{' '.join(str(error).splitlines())}\n{kept}") from error
        finally:
            bar.close()

    def _demonstration(
        self, world: BlenderWorld, seed: int, draw: Callable[[Model], bytes]
    ) -> Iterator[Snapshot]:
        from qmodel.agent.person import demonstrate

        described: dict[object, str] = {}
        drawn: list[object] = []

        def describe() -> str:
            if (now := self.provisional.current) not in described:
                described[now] = "\n".join(self.provisional.model()[1]) or "Nothing has changed yet"
            return described[now]

        def picture() -> bytes | None:
            if drawn[-1:] == [size := self.provisional.size] or not size[0]:
                return None
            drawn.append(size)
            return draw(self.provisional.model()[0])

        yield from demonstrate(world, self.folder / DEMONSTRATION, describe, picture, seed)
        self.notes += (f"The demonstration is saved as {self.folder / DEMONSTRATION}.",)
