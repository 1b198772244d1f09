"""What a hook's `loop` and `paths` may hold."""

from goppi.core.spec import Spec


class LoopSettings(Spec, kw_only=True):
    pass


class PathSettings(Spec, kw_only=True):
    pass
