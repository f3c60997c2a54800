"""A process that runs one piece of code after another."""

import asyncio
import codecs
import contextlib
import os
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from .calls import GATHERING_SECONDS, Call

Variables = dict[str, str]

# Code that cleans up after an interrupt gets this long before the next.
SECONDS_BETWEEN_INTERRUPTS = 5


class Ended(Exception):
    """The process is gone. The text says how."""


class Evaluator(ABC):
    """All but `kill` and `has_ended` are for the holder of `turn`.

    Its output comes through pipes, which are read only as fast as the client reads. So nothing piles up or is lost.
    """

    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        self.resources = contextlib.ExitStack()
        self.is_greeted = False
        self.was_killed = False
        self.is_end_told = False
        self.next_interrupt = 0.0

    def spawn(self, arguments: Sequence[str], **options: Any) -> None:
        self._pipes = {}
        with contextlib.ExitStack() as written_ends:
            for stream in ("stdout", "stderr"):
                read_end, options[stream] = os.pipe()
                self.resources.callback(os.close, read_end)
                written_ends.callback(os.close, options[stream])
                os.set_blocking(read_end, False)
                self._pipes[stream] = read_end, codecs.getincrementaldecoder("utf-8")("replace")
            try:
                self.process: subprocess.Popen[bytes] = subprocess.Popen(arguments, start_new_session=True, **options)
            except OSError:
                self.resources.close()
                raise
        self._tending = asyncio.create_task(self._tend())

    @abstractmethod
    async def greet(self, call: Call) -> None:
        """Returns once it can run code."""

    @abstractmethod
    async def run(self, code: str, variables: Variables, call: Call) -> None:
        ...

    def interrupt(self) -> None:
        self._signal(signal.SIGINT)

    def kill(self, is_told: bool = True) -> None:
        self.is_end_told = self.is_end_told or is_told
        if not self.was_killed:
            self._signal(signal.SIGKILL)
        self.was_killed = True

    def has_ended(self) -> bool:
        return self.was_killed or self.process.poll() is not None

    async def discard(self) -> bool:
        """Drops what came while no code ran, and says if there was any."""
        return await self.pass_output(Call())

    async def pass_output(self, call: Call) -> bool:
        """Passes on all that was written until now, and says if there was any."""
        had_any = False
        for stream, (pipe, decoder) in list(self._pipes.items()):
            try:
                data = os.read(pipe, 1 << 20)
            except BlockingIOError:
                await call.write(stream, "")
                continue
            had_any = had_any or bool(data)
            if not data:
                del self._pipes[stream]
            await call.write(stream, decoder.decode(data, final=not data))
        return had_any

    def interrupt_if_left(self, call: Call) -> None:
        if call.has_left and time.monotonic() >= self.next_interrupt:
            self.next_interrupt = time.monotonic() + SECONDS_BETWEEN_INTERRUPTS
            self.interrupt()

    async def wait(self, call: Call, *descriptors: int) -> None:
        """For output, for one of these, or for a moment."""
        if (status := self.process.poll()) is not None:
            await self.pass_output(call)
            if self.was_killed:
                raise Ended("was restarted or removed")
            raise Ended(f"was killed by signal {-status}" if status < 0 else f"exited with status {status}")
        loop, woken = asyncio.get_running_loop(), asyncio.Event()
        with contextlib.ExitStack() as watches:
            watches.callback(loop.call_later(GATHERING_SECONDS, woken.set).cancel)
            for descriptor in (*descriptors, *(pipe for pipe, _ in self._pipes.values())):
                loop.add_reader(descriptor, woken.set)
                watches.callback(loop.remove_reader, descriptor)
            await woken.wait()

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)

    # A thread or a background job that goes on printing must not block.
    async def _tend(self) -> None:
        while self.process.poll() is None:
            async with self.turn:
                had_any = self.is_greeted and await self.discard()
            await asyncio.sleep(0.001 if had_any else 0.5)
        async with self.turn:
            self.resources.close()
