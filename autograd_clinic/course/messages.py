"""PyTorch's errors in a few words, which stay the same from version to version."""

_SHORT_FORMS = {
    "does not require grad": "does not require grad",
    "modified by an inplace operation": "modified by an inplace operation",
    "a second time": "backward through the graph a second time",
    "only for scalar outputs": "only for scalar outputs",
    "invalid values": "found invalid values",
}


def short_form(error: Exception) -> str | None:
    return next((short for part, short in _SHORT_FORMS.items() if part in str(error)), None)
