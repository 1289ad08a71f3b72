"""Decides when to copy numbers: from the start, until there are enough or the budget is spent."""

MAX_BYTES = 256 * 2**20
BYTES_PER_ITEM = 400  # what Python itself needs for an array, or for a value
ENOUGH_PASSES, ENOUGH_ROWS, ENOUGH_ROLLOUTS = 256, 8192, 3
# Further epochs on one rollout show the same rows again.
PASSES_PER_ROLLOUT, ROWS_PER_ROLLOUT = 32, 4096


class CopyWindow:
    """Copying pauses after enough passes on one rollout, and resumes with the next rollout."""

    def __init__(self, limits_met: set[str]) -> None:
        self._limits_met = limits_met
        self.is_copying = True
        self.is_closed = False
        self.rollout = 0
        self._has_acted = self._waits_for_acting = False
        self._bytes = self._bytes_at_pass = 0
        self._passes = self.rows = self._passes_here = self._rows_here = 0

    def spend(self, size: int, items: int = 1) -> None:
        self._bytes += size + items * BYTES_PER_ITEM
        # A long warm-up must leave room for the updates.
        if self._bytes > MAX_BYTES or self._bytes - self._bytes_at_pass > MAX_BYTES // 2:
            self.is_copying = False
            self.is_closed |= self._bytes > MAX_BYTES
            if self.rollout < ENOUGH_ROLLOUTS:
                self._limits_met.add(f"more than {MAX_BYTES // 2**21} MB of numbers for one update")

    def acted(self) -> None:
        """Note that an environment took a step, or that an action was sampled."""
        self._has_acted = True
        if self._waits_for_acting and not self.is_closed:
            self.is_copying, self._waits_for_acting = True, False

    def begin_pass(self) -> bool:
        """Note a backward pass, and return whether the numbers that lead to it were copied."""
        if self._has_acted:
            self._has_acted = False
            self.rollout += 1
            self._passes_here = self._rows_here = 0
        was_copying, self._bytes_at_pass = self.is_copying, self._bytes
        self.is_copying = not (self.is_closed or self._waits_for_acting)
        return was_copying

    def captured(self, rows: int) -> None:
        self._passes, self._passes_here = self._passes + 1, self._passes_here + 1
        self.rows, self._rows_here = self.rows + rows, self._rows_here + rows
        has_the_rows = self.rows >= ENOUGH_ROWS and self.rollout > ENOUGH_ROLLOUTS
        if has_the_rows or self._passes >= ENOUGH_PASSES:
            self.is_copying, self.is_closed = False, True
        elif self._passes_here >= PASSES_PER_ROLLOUT or (
            self._rows_here >= ROWS_PER_ROLLOUT and self._passes_here >= 3  # an actor and critics
        ):
            self.is_copying, self._waits_for_acting = False, True
