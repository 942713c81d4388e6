"""Read records out of content, in whatever layout a system returns them."""

from govern.sensitive.records.borders import pieces
from govern.sensitive.records.reader import cells, has_layout, read

__all__ = ["cells", "has_layout", "pieces", "read"]
