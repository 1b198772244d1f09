"""What the test gate would say of the changes to tests between consecutive releases of public packages.

    python benchmarks/weakened_tests.py [--list] [FOLDER]

The releases are fetched into FOLDER with pip and npm, once.
"""

import argparse
import collections
import itertools
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path

from goppi.evaluators.weakening.commands import decoded
from goppi.evaluators.weakening.languages import routines_in
from goppi.evaluators.weakening.names import bears_on_tests, language_of, source_language_of
from goppi.evaluators.weakening.project import FileHistory, weakenings
from goppi.evaluators.weakening.subjects import SourceChanges

PYPI = {
    "click": "8.1.3 8.1.4 8.1.5 8.1.6 8.1.7 8.1.8",
    "attrs": "23.1.0 23.2.0 24.1.0 24.2.0",
    "requests": "2.31.0 2.32.0 2.32.1 2.32.2 2.32.3",
    "packaging": "23.1 23.2 24.0 24.1 24.2",
    "flask": "3.0.0 3.0.1 3.0.2 3.0.3 3.1.0",
}
NPM = {
    "zod": "4.1.0 4.1.1 4.1.2 4.1.3 4.1.4 4.1.5",
    "fastify": "4.26.0 4.26.1 4.26.2 4.27.0",
}


def archive_of(package: str, version: str, folder: Path) -> Path:
    path = folder / f"{package}-{version}.{'tgz' if package in NPM else 'tar.gz'}"
    if not path.exists() and package in NPM:
        subprocess.run(
            ["npm", "pack", "--ignore-scripts", f"{package}@{version}"], cwd=folder, capture_output=True, check=True
        )
    elif not path.exists():
        wanted = ["download", "--no-deps", "--no-binary", package, f"{package}=={version}"]
        subprocess.run(["python3", "-m", "pip", "-q", *wanted], cwd=folder, check=True)
    return path


def files_of(archive: Path) -> dict[str, str]:
    with tarfile.open(archive) as tar:
        members = ((each.name.partition("/")[2], each) for each in tar if each.isfile())
        return {
            name: decoded(tar.extractfile(each).read())
            for name, each in members
            if bears_on_tests(name) or source_language_of(name)
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(tempfile.gettempdir(), "goppi-releases"))
    parser.add_argument("--list", action="store_true", help="print each finding")
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    for package, versions in (PYPI | NPM).items():
        releases = [(each, files_of(archive_of(package, each, options.folder))) for each in versions.split()]
        counts, seconds = collections.Counter(), 0.0
        for (_, before), (version, after) in itertools.pairwise(releases):
            names = [name for name in before | after if before.get(name) != after.get(name)]
            sources = SourceChanges(
                {name: before.get(name, "") for name in filter(source_language_of, names)}, [*after]
            )
            names = list(filter(bears_on_tests, names))
            changed, started = {name: FileHistory(before.get(name, "")) for name in names}, time.process_time()
            found = weakenings(
                "npm test" if package in NPM else "pytest",
                ".",
                after,
                changed,
                lambda name, texts=after: texts.get(name, ""),
                lambda sources=sources: sources,
            )
            seconds += time.process_time() - started
            for name in filter(language_of, names):
                old, new = (routines_in(name, each.get(name, "")) for each in (before, after))
                counts["tests changed"] += sum(test.is_test and test != new.get(key) for key, test in old.items())
                counts["tests added"] += sum(test.is_test and key not in old for key, test in new.items())
            counts.update(each.kind for each in found)
            for each in found if options.list else ():
                print(f"  {version} {each.kind} {each.file} {each.test}: {each.what[:150]}")
        print(f"{package}, {len(releases) - 1} steps, {seconds:.1f} CPU s: {dict(counts)}")


if __name__ == "__main__":
    main()
