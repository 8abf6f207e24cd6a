"""The methods that tagbed ships."""

from tagbed.calib.method import Method
from tagbed.calib.methods.tag_and_probe import TagAndProbe
from tagbed.core.errors import InputError, choose

METHODS: dict[str, Method] = {method.name: method for method in (TagAndProbe(),)}


def find_method(method: str | Method) -> Method:
    """A shipped method by its name, or the user's own."""
    if isinstance(method, str):
        return METHODS[choose("method", method, METHODS)]
    if isinstance(method, type) or not isinstance(method, Method):
        raise InputError("a method is a name, or an object with all that tagbed.calib.method.Method lists")
    return method
