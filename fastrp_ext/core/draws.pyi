from fastrp_ext.aliases import Array, Checkpoint

ROW_STEP: int
LIST_ROOM: float

def hadamard_order(d: int, k: int) -> int: ...
def words(seed: int, purpose: int, block: int, columns: Array) -> Array: ...

class Variates:
    picks: Array
    listed: bool
    first: int
    def __init__(
        self,
        *,
        kind: str,
        d: int,
        k: int,
        seed: int,
        purpose: int,
        density: float | None,
        nonzeros: int | None,
        first: int,
    ) -> None: ...
    def signs(self, columns: Array) -> Array: ...
    def fill(self, columns: Array, first_row: int, out: Array, scale: float = 1) -> None: ...
    def entries(
        self, columns: Array, checkpoint: Checkpoint | None = None
    ) -> tuple[Array, Array]: ...
