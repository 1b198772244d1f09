"""What a file's name says about its worth."""

import re
from collections.abc import Callable

from goppi.core.patterns import name_matcher


def _any_of(globs: str) -> Callable[[str], object]:
    return name_matcher(globs.split())


is_generated = _any_of(
    """node_modules bower_components __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .eggs
    *.egg-info .ipynb_checkpoints htmlcov .coverage .coverage.* .nyc_output .next .nuxt .svelte-kit .astro .angular
    .turbo .vite .parcel-cache .docusaurus .expo .output .eslintcache .sass-cache .dart_tool .stack-work .zig-cache
    zig-out dist-newstyle DerivedData CMakeFiles CMakeCache.txt cmake-build-* .import_linter_cache .cache .venv
    storybook-static playwright-report test-results *.tsbuildinfo *.pyc *.pyo *.o *.class *.gcda *.gcno .DS_Store
    Thumbs.db .gocache .gomodcache .go-cache .uv-cache .npm-cache .pnpm-store .ccls-cache .phpunit.result.cache
    .playwright-mcp .playwright-cli .webpack .nx .swc .rollup.cache .serverless .aws-sam cdk.out .cxx .elixir_ls
    .cpcache .pyre .pytype .dmypy.json .benchmarks TestResults *.snap.new *.pending-snap"""
)
is_build_folder = _any_of(
    """build _build .build build-* dist dist-* out target obj coverage venv .gradle .terraform Pods _site"""
)
is_leftover = _any_of(
    """*.tmp *.swp *.orig *.rej *~ *.pid nohup.out a.out *.test *.prof *.aux coverage.out coverage.xml cover.out
    coverage.html coverage.txt coverage.json cover.html *.pprof *.profraw
    lcov.info junit.xml package-lock.json yarn.lock pnpm-lock.yaml bun.lock bun.lockb uv.lock poetry.lock Cargo.lock
    Gemfile.lock Podfile.lock composer.lock go.sum Package.resolved pubspec.lock mix.lock perf.data"""
)
SOURCE_FOLDERS = ("src", "lib", "internal", "pkg", "cmd")
OUTPUT_IF_IGNORED = ("bin", "vendor", "tmp", ".tmp", "generated", "site", "deps")

_IRREPLACEABLE = re.compile(r"(?:\.(?:db3?|sqlite3?|duckdb|rdb|tfstate|kdbx)|/\.env)$", re.IGNORECASE)
LOCAL_SECRETS = re.compile(
    r"""(?:/\.env\.(?!(?:.*\.)?(?:example|sample|template|tpl|dist|defaults?|schema)$)[^/]+ | /\.dev\.vars
    | (?<!example)(?<!sample)\.(?:env|tfvars) | \.(?:pem|key|p12|pfx|jks|keystore) | /id_(?:rsa|dsa|ecdsa|ed25519)
    | /\.(?:envrc|npmrc|pypirc|netrc|pgpass) | /(?:secrets?|credentials)\.(?:json|ya?ml|toml))$""",
    re.IGNORECASE | re.VERBOSE,
)
_WEIGHTS = re.compile(r"\.(?:ckpt|safetensors|pth?|gguf|onnx|h5|keras|joblib)$|model[^/]*\.(?:bin|pkl)$", re.IGNORECASE)
_DATABASE_PART = re.compile(r"\.(?:db3?|sqlite3?|duckdb)(?:-wal|-shm|-journal|\.wal)?$", re.IGNORECASE)
_DOCUMENT = re.compile(r"\.(?:md|rst|org|tex|[ct]sv|jsonl|xlsx?|docx?|pptx?|od[tsp]|ipynb|psd|sql|sh)$", re.IGNORECASE)
_is_lock_file = _any_of("*.lock *.lockb *-lock.json *-lock.yaml go.sum Package.resolved")


def is_irreplaceable(path: str) -> bool:
    """A database or a `.env`."""
    return bool(_IRREPLACEABLE.search(path))


def is_guarded(path: str) -> bool:
    """What is not replaced unasked even with a copy: a database or local secrets."""
    return bool(_IRREPLACEABLE.search(path) or LOCAL_SECRETS.search(path))


def is_database(path: str) -> bool:
    return bool(_DATABASE_PART.search(path))


def is_precious(path: str) -> bool:
    """What no build gives back, wherever it lies: a database, model weights or local secrets."""
    return bool(_IRREPLACEABLE.search(path) or is_database(path) or _WEIGHTS.search(path) or LOCAL_SECRETS.search(path))


def is_document(path: str) -> bool:
    """What people write more often than builds do."""
    return bool(_DOCUMENT.search(path))


def is_lock_file(path: str) -> bool:
    return bool(_is_lock_file(path.rpartition("/")[2]))
