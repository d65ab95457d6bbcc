from fastrp_ext.aliases import Checkpoint

class Interrupts:
    def __init__(self, checkpoint: Checkpoint | None) -> None: ...
