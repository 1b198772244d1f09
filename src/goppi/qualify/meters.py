"""What a server uses under load, read from its process, the GPUs or its Prometheus metrics."""

import contextlib
import math
import re
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Protocol
from urllib.parse import urlsplit

import psutil
from msgspec import Struct
from msgspec.structs import replace

from goppi.core.errors import UsageError
from goppi.models.endpoints import Endpoint
from goppi.system.background import wait_for
from goppi.system.processes import run_process

_MB = 2**20
_READ_SECONDS = 5
_MODEL_SERVER = re.compile(r"llama[-_.](server|cpp)|llamafile|ollama|vllm|sglang|mlx_lm", re.IGNORECASE)
_SAMPLE = re.compile(r"^([a-zA-Z_:][\w:]*)(?:\{.*\})?[ \t]+([-+]?[\d.]+(?:[eE][-+]?\d+)?)(?:[ \t]|\r?$)", re.MULTILINE)
_LOAD_GAUGES = (
    "llamacpp:requests_deferred",
    "llamacpp:requests_processing",
    "sglang:num_queue_reqs",
    "sglang:token_usage",
    "vllm:gpu_cache_usage_perc",
    "vllm:kv_cache_usage_perc",
    "vllm:num_requests_running",
    "vllm:num_requests_waiting",
)
_SAMPLE_SECONDS = 0.5


class Resources(Struct):
    """CPU is the mean over the load, with 100 for one core; the rest are peaks. None stands for not measured."""

    cpu_percent: float | None = None
    memory_mb: float | None = None
    gpu_percent: float | None = None
    gpu_memory_mb: float | None = None
    metrics: dict[str, float] = {}
    sources: dict[str, str] = {}
    """Where each figure came from."""


class Meter(Protocol):
    source: str

    def read(self) -> dict[str, float]:
        """The figures that it can tell now, named as in `Resources`; any other name is a Prometheus metric.

        `cpu_percent` is the mean since the first reading.
        """
        ...


def find_meters(
    endpoint: Endpoint, environ: Mapping[str, str], pid: int | None, metrics_url: str | None, metrics: Collection[str]
) -> list[Meter]:
    meters: list[Meter] = []
    if pid := pid or _local_server(endpoint):
        meters += [_ProcessMeter(pid), _GpuMeter(environ)]
    if metrics_url and not metrics_url.startswith(("http://", "https://")):
        raise UsageError(f"{metrics_url!r} is not an address. Write it as in http://localhost:8000/metrics.")
    if metrics_url or not endpoint.is_hosted:
        meters.append(_PrometheusMeter(endpoint, metrics_url or f"{_origin(endpoint.base_url)}/metrics", metrics))
    return meters


def _origin(url: str) -> str:
    return "/".join(url.split("/")[:3])


def _local_server(endpoint: Endpoint) -> int | None:
    """Only a known model server counts: a tunnel or a proxy on the port would pass any limit on memory."""
    address = urlsplit(endpoint.base_url)
    if address.hostname not in ("localhost", "127.0.0.1", "0.0.0.0", "::1"):
        return None
    with contextlib.suppress(psutil.Error):
        for connection in psutil.net_connections("tcp"):
            if connection.status == psutil.CONN_LISTEN and connection.pid and connection.laddr[1:] == (address.port,):
                program, *arguments = psutil.Process(connection.pid).cmdline() or [""]
                words = [program, *(arguments[:2] if "python" in program.lower() else [])]
                if any(_MODEL_SERVER.match(word.rpartition("/")[2]) for word in words):
                    return connection.pid
    return None


class _CpuRate:
    def __init__(self) -> None:
        self._start: tuple[float, float] | None = None

    def since_start(self, cpu_seconds: float) -> dict[str, float]:
        if self._start is None:
            self._start = (cpu_seconds, time.monotonic())
            return {}
        used, elapsed = cpu_seconds - self._start[0], time.monotonic() - self._start[1]
        return {"cpu_percent": 100 * used / elapsed} if used >= 0 else {}


class _ProcessMeter:
    def __init__(self, pid: int) -> None:
        try:
            self._process = psutil.Process(pid)
        except psutil.Error:
            raise UsageError(f"No process has the id {pid}. Give the id of the model server's process.") from None
        self.source = f"process {pid} and its children"
        self._cpu = _CpuRate()

    def read(self) -> dict[str, float]:
        try:
            family = [self._process, *self._process.children(recursive=True)]
            cpu_seconds = sum(sum(process.cpu_times()[:4]) for process in family)
            memory = sum(process.memory_info().rss for process in family)
        except psutil.Error:
            return {}
        return {"memory_mb": memory / _MB, **self._cpu.since_start(cpu_seconds)}


class _GpuMeter:
    """nvidia-smi is NVML's command line, and comes with every driver."""

    source = "NVML, all GPUs of this machine"

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    def read(self) -> dict[str, float]:
        query = ["nvidia-smi", "--query-gpu=utilization.gpu,memory.used", "--format=csv,noheader,nounits"]
        try:
            finished = run_process(query, cwd="/", environ=self._environ, timeout=_READ_SECONDS)
            busy, used = zip(*(map(float, line.split(",")) for line in finished.stdout.splitlines()), strict=True)
        except (OSError, ValueError):  # No driver, no GPU, or one that answers [N/A].
            return {}
        return {"gpu_percent": max(busy), "gpu_memory_mb": sum(used)}


class _PrometheusMeter:
    def __init__(self, endpoint: Endpoint, url: str, wanted: Collection[str]) -> None:
        from goppi.models.providers import open_http_client

        self.source = "Prometheus metrics"
        self._url = url
        key = endpoint.key if _origin(url) == _origin(endpoint.base_url) else None
        self._http = open_http_client(replace(endpoint, key=key, is_usual=False))
        self._wanted = [*_LOAD_GAUGES, *wanted]
        self._cpu = _CpuRate()

    def read(self) -> dict[str, float]:
        series = self._scrape()
        figures = {name: max(series[name]) for name in self._wanted if name in series}
        if values := series.get("process_cpu_seconds_total"):
            figures |= self._cpu.since_start(sum(values))
        if values := series.get("process_resident_memory_bytes"):
            figures["memory_mb"] = sum(values) / _MB
        if values := series.get("DCGM_FI_DEV_GPU_UTIL"):
            figures["gpu_percent"] = max(values)
        if values := series.get("DCGM_FI_DEV_FB_USED"):
            figures["gpu_memory_mb"] = sum(values)
        return figures

    def _scrape(self) -> dict[str, list[float]]:
        import httpx2

        series: dict[str, list[float]] = {}
        with contextlib.suppress(httpx2.HTTPError, httpx2.InvalidURL, TimeoutError, ValueError):
            response = wait_for(self._http.get(self._url), _READ_SECONDS, loop="metrics").raise_for_status()
            for name, value in _SAMPLE.findall(response.text):
                if math.isfinite(number := float(value)):
                    series.setdefault(name, []).append(number)
        return series


@contextlib.contextmanager
def watching(meters: Sequence[Meter]) -> Iterator[Resources]:
    """Fills in what it yields when the block ends. Where two meters tell one figure, the earlier one counts."""
    resources, done = Resources(), threading.Event()
    peaks = [meter.read() for meter in meters]

    def sample() -> None:
        is_last = False
        while not is_last:
            is_last = done.wait(_SAMPLE_SECONDS)
            for meter, peak in zip(meters, peaks, strict=True):
                for name, value in meter.read().items():
                    peak[name] = value if name == "cpu_percent" else max(value, peak.get(name, value))

    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    try:
        yield resources
    finally:
        done.set()
    sampler.join()
    for meter, peak in reversed(list(zip(meters, peaks, strict=True))):
        for name, value in peak.items():
            resources.sources[name] = meter.source
            if name in ("cpu_percent", "memory_mb", "gpu_percent", "gpu_memory_mb"):
                setattr(resources, name, value)
            else:
                resources.metrics[name] = value
