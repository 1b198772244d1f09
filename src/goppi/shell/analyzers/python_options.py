"""Which branch a Python script takes with the arguments that it is given."""

import ast
import re

_PARSED = ("args", "opts", "options", "flags")
_ABOUT_ARGUMENTS = re.compile(r"\b(?:argv|args|opts|options|cmd|command|action|mode)\b")


def is_chosen(test: ast.expr, arguments: list[str]) -> bool | None:
    """For tests such as `args.reset`, `"--reset" in sys.argv` and `command == "reset"`. None for any other."""
    given = {word.partition("=")[0] for word in arguments}
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=inner):
            result = is_chosen(inner, arguments)
            return None if result is None else not result
        case ast.BoolOp(op=ast.And(), values=parts) if any(is_chosen(part, arguments) is False for part in parts):
            return False
        case ast.Attribute(value=ast.Name(id=owner), attr=name) if owner in _PARSED:
            if f"--{name.replace('_', '-')}" in given:
                return True
            return None if any(not word.startswith("--") for word in given) else False
        case ast.Compare(ops=[ast.Eq() | ast.In()]) if _ABOUT_ARGUMENTS.search(ast.unparse(test)):
            texts = {
                each.value for each in ast.walk(test) if isinstance(each, ast.Constant) and isinstance(each.value, str)
            }
            values = given | {word.partition("=")[2] for word in arguments}
            return False if texts and texts.isdisjoint(values) else None
    return None
