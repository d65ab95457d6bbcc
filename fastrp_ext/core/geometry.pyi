from numpy.typing import DTypeLike

BOX: int
CHUNK: int
DEPTH: int
DRAW_BATCH: int
LEAF: int
LINE: int
MOST_DOTS: int
SHEET_HEAD: int
TRIAL_BATCH: int
LOOKUP_SPAN: dict[int, int]

def tile_height(dtype: DTypeLike) -> int: ...
def strip_width(dtype: DTypeLike) -> int: ...
