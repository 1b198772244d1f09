"""Which suites a matrix consists of, and its record in the store."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct, structs

from goppi.core.errors import GoppiError, UsageError
from goppi.core.masking import Masker
from goppi.core.storage import Store
from goppi.suites.journal import new_suite_id
from goppi.suites.plan import SuiteOptions

KIND = "matrices"
MATRIX_VERSION = 1
MOST_COLUMNS = 64


class MatrixAxes(Struct, kw_only=True):
    """What varies. Each combination is one suite."""

    runtimes: Sequence[str] = ()
    models: Sequence[str] = ()
    variants: Mapping[str, str] = {}
    """The folder of each version of the skill, by name."""
    lift: bool = False


class PlannedColumn(Struct, kw_only=True):
    name: str
    against: int | None
    """The index of the column that it is compared with."""
    suite_id: str = ""


class MatrixPlan(Struct, kw_only=True):
    version: int = MATRIX_VERSION
    matrix_id: str
    lift: bool
    columns: list[PlannedColumn]
    rescored_from: str | None = None


def plan_columns(options: SuiteOptions, axes: MatrixAxes) -> list[tuple[PlannedColumn, SuiteOptions]]:
    """With `lift`, the run without the skill leads each runtime's and model's columns, and they are held against it."""
    if axes.lift and options.without_skill:
        raise UsageError("--lift runs both with and without the skill. Leave --without-skill out.")
    if axes.variants and options.without_skill:
        raise UsageError("--variant is a version of the skill, and --without-skill runs none. For both, use --lift.")
    runtimes: Sequence[str | None] = axes.runtimes or (None,)
    models: Sequence[str | None] = axes.models or (None,)
    versions = [("", options)]
    if axes.variants:
        versions = [
            (name, structs.replace(options, variant=name, skill_path=path)) for name, path in axes.variants.items()
        ]
    if axes.lift:
        named = [(name or "with skill", each) for name, each in versions]
        versions = [("without skill", structs.replace(options, without_skill=True)), *named]
    if (count := len(runtimes) * len(models) * len(versions)) > MOST_COLUMNS:
        raise UsageError(f"That is {count} suites, and a matrix has at most {MOST_COLUMNS}. Vary less at once.")
    columns = []
    for index, (runtime, model, (version, chosen)) in enumerate(itertools.product(runtimes, models, versions)):
        varied = ((masked_runtime(runtime or ""), runtimes), (model, models), (version, versions))
        name = ", ".join(part or "" for part, choices in varied if len(choices) > 1)
        against = index - index % len(versions) if axes.lift else 0
        column = PlannedColumn(name=name, against=None if against == index else against)
        columns.append((column, structs.replace(chosen, runtime=runtime, model=model)))
    if twice := [name for name, count in Counter(column.name for column, _ in columns).items() if count > 1]:
        raise UsageError(f"'{twice[0]}' is given twice. Name each runtime, model and variant once.")
    if count > 1 and options.early_stop:
        raise UsageError("--early-stop would bias the differences between a matrix's suites. Leave it out.")
    return columns


def masked_runtime(name: str) -> str:
    """As it is stored."""
    return Masker().text(name, is_shell=True)


def new_matrix_id() -> str:
    return f"matrix-{new_suite_id()}"


def matrix_ids(store: Store) -> list[str]:
    """Newest first."""
    return sorted(store.journal_names(KIND), reverse=True)


def store_matrix_plan(store: Store, plan: MatrixPlan) -> None:
    journal = store.journal(KIND, plan.matrix_id)
    with journal.locked():
        journal.append(msgspec.json.encode(plan))


def remove_matrix_plan(store: Store, matrix_id: str) -> None:
    """Its suites are then ordinary ones."""
    store.remove_journal(KIND, matrix_id)


def load_matrix_plan(store: Store, matrix_id: str) -> MatrixPlan:
    for line in store.journal(KIND, matrix_id).lines():
        try:
            plan = msgspec.json.decode(line, type=MatrixPlan)
        except msgspec.DecodeError as error:
            raise GoppiError(f"The record of {matrix_id} cannot be read ({error}). Upgrade goppi.") from None
        if plan.version > MATRIX_VERSION:
            raise GoppiError(f"{matrix_id} has format {plan.version}, which is newer than this goppi. Upgrade it.")
        return plan
    raise UsageError(f"There is no matrix '{matrix_id}'. `goppi report` lists the suites.")
