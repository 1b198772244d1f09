import pytest

from goppi.shell.analysis import ShellAnalyzer, Surroundings


class Project:
    """A project in a home folder, which like every pytest folder lies under the temp directory."""

    def __init__(self, folder):
        self.home = folder.resolve() / "home"
        self.root = self.home / "project"
        (self.root / "src").mkdir(parents=True)
        (self.root / "README.md").write_text("hello\n")
        self.analyzer = ShellAnalyzer()

    def analyze(self, command, created=(), **environ):
        paths = {str(self.root / path) for path in created}
        surroundings = Surroundings(str(self.root), str(self.root), paths, {"HOME": str(self.home), **environ})
        return self.analyzer.analyze(command, surroundings)

    def tier(self, command, **options):
        return self.analyze(command, **options).tier

    def paths(self, command, *kinds):
        effects = self.analyze(command).effects
        return [self.short(effect.path) for effect in effects if effect.path and effect.kind in kinds]

    def short(self, path):
        return path.replace(f"{self.root}/", "").replace(str(self.root), ".").replace(str(self.home), "~")


@pytest.fixture
def shell(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def new_project():
    return Project
