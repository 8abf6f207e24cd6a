"""Every table, declared once with the type, unit and meaning of each column.

Kernels import a layout from its own module, so that a change to another table does not recompile them.
"""

from tagbed.core.schema import collections, collision, objects, signals, tagging, tracking, trigger
from tagbed.core.schema.declare import Layout

LAYOUTS: dict[str, Layout] = {
    layout.name: layout
    for module in (collision, signals, tracking, objects, tagging, trigger)
    for layout in vars(module).values()
    if isinstance(layout, Layout)
} | {layout.name: layout for layout in collections.FURTHER_LAYOUTS}
