"""How the file system treats names."""

import os


def legible(text: str) -> str:
    """A name that is not UTF-8, such as one saved as CP949, with escapes for the bytes that no record could hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def ignores_case(path: str) -> bool:
    """Whether the file system that holds this absolute path, or would hold it, takes `.ENV` for `.env`."""
    while path != (folder := os.path.dirname(path)):
        name = os.path.basename(path)
        if name.isascii() and name.swapcase() != name and os.path.lexists(path):
            try:
                return os.path.samestat(os.lstat(path), os.lstat(os.path.join(folder, name.swapcase())))
            except OSError:
                return False
        path = folder
    return False
