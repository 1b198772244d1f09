"""`goppi worker`: runs trials in this machine's copy of the workspace."""

import asyncio
import signal
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any

import msgspec
from msgspec import Struct
from temporalio import activity
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import Worker

from goppi.api.harness import Harness
from goppi.core.errors import ProviderError
from goppi.core.masking import Masker
from goppi.engine.engine import Engine
from goppi.runs.results import TrialResult
from goppi.suites.guest_suites import GuestSuites, SuiteRefused
from goppi.suites.plan import TrialOrder
from goppi.temporal.suite_workflow import FAULT, REFUSED, RUN_TRIAL

ASSIGNMENT_VERSION = 1

_BEAT_SECONDS = 1
_TIDY_SECONDS = 10


class Assignment(Struct, kw_only=True):
    """No input, answer or secret passes through Temporal: a worker reads the plan from the store."""

    version: int = ASSIGNMENT_VERSION
    order: TrialOrder
    session: str
    """New for each `goppi run` or `goppi resume`, whose options may differ."""
    folder: str
    """Where it was started, from the project root."""


class TrialWorker:
    def __init__(self, harness: Harness, concurrency: int, notify: Callable[[str], None]) -> None:
        """It forks, so make it before any thread starts."""
        self._harness, self._concurrency, self._notify = harness, concurrency, notify
        self._threads = ThreadPoolExecutor(concurrency, "goppi-worker")
        self._suites = GuestSuites(self._current_engine, concurrency)
        self._last_refusal = ""

    async def serve(self, address: str, task_queue: str) -> None:
        """Until SIGINT or SIGTERM. The trials that it then drops go to other workers."""
        stopping = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        async with Worker(
            await connect(address),
            task_queue=task_queue,
            activities=[self._run_trial],
            max_concurrent_activities=self._concurrency,
            max_heartbeat_throttle_interval=timedelta(seconds=_BEAT_SECONDS),
        ):
            self._notify(f"Ready for trials from {address}, task queue {task_queue}, {self._concurrency} at a time.")
            stopped = asyncio.create_task(stopping.wait())
            while not (await asyncio.wait([stopped], timeout=_TIDY_SECONDS))[0]:
                await asyncio.to_thread(self._suites.close_idle)
            self._suites.interrupt()

    @activity.defn(name=RUN_TRIAL)
    async def _run_trial(self, given: dict[str, Any]) -> Any:
        trial = asyncio.wrap_future(self._threads.submit(self._run, given))
        while not (await asyncio.wait([trial], timeout=_BEAT_SECONDS))[0]:
            activity.heartbeat()
        try:
            result = trial.result()
        except SuiteRefused as refusal:
            message = self._message(f"refuses the suite: {refusal}")
            if message != self._last_refusal:
                self._notify(message)
            self._last_refusal = message
            await asyncio.sleep(0.5)  # Or a worker that refuses, and so is always free, would get most orders.
            raise ApplicationError(message, type=REFUSED, category=ApplicationErrorCategory.BENIGN) from None
        except Exception as error:
            raise ApplicationError(self._message(f"failed: {error}"), type=FAULT) from None
        if activity.is_worker_shutdown() and result.code == "interrupted":
            raise asyncio.CancelledError
        self._notify(f"{result.run_id}: {result.status}")
        return msgspec.to_builtins(result)

    def _run(self, given: dict[str, Any]) -> TrialResult:
        if given.get("version") != ASSIGNMENT_VERSION:
            raise SuiteRefused("it runs another version of goppi.")
        try:
            assignment = msgspec.convert(given, Assignment)
        except msgspec.ValidationError as error:
            raise SuiteRefused(error) from error
        folder = str(self._harness.policy.root / assignment.folder)
        return self._suites.run(assignment.order, assignment.session, folder)

    def _current_engine(self) -> Engine:
        self._harness = self._harness.refreshed()
        return self._harness.engine

    def close(self) -> None:
        self._suites.close()

    def _message(self, what: str) -> str:
        return Masker().text(f"The worker on {socket.gethostname()} in {self._harness.policy.root} {what}")[:2000]


async def connect(address: str) -> Client:
    """The namespace, TLS and API key come from Temporal's own variables and profile, as for its command line."""
    try:
        config = ClientConfig.load_client_connect_config()
        config["target_host"] = address
        return await Client.connect(**config)
    except (RuntimeError, ValueError) as error:
        cause = "connection refused" if "ConnectionRefused" in str(error) else str(error)[:300]
        raise ProviderError(
            f"Temporal at {address} cannot be reached: {cause}. Check the address, which has the form HOST:PORT."
        ) from error
