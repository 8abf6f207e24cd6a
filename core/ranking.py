"""Short rankings inside kernels."""

from tagbed.core.compile import step
from tagbed.core.tables import Array


@step
def insert_falling(order: Array, count: int, index: int, values: Array) -> None:
    """Add `index` to the first `count` entries of `order`, which lists indices by falling value."""
    while count > 0 and values[order[count - 1]] < values[index]:
        order[count] = order[count - 1]
        count -= 1
    order[count] = index
