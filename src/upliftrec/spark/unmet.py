"""Tell the driver which rules the executors' lists could not meet."""

from pyspark import AccumulatorParam, TaskContext

from upliftrec.ranking.checks import Unmet

_TOLD_IN_FULL = 8


class Telling(AccumulatorParam[Unmet]):
    """Lists are made only when they are used, so the driver warns as each task's counts arrive.

    After the first few tasks, it does so each time that their number has doubled.
    """

    def __init__(self) -> None:
        self._tasks = 0

    def zero(self, value: Unmet) -> Unmet:
        return Unmet()

    def addInPlace(self, value1: Unmet, value2: Unmet) -> Unmet:
        total = value1.plus(value2)
        if TaskContext.get() is None and value2.lists and total.rules:
            self._tasks += 1
            if self._tasks <= _TOLD_IN_FULL or self._tasks.bit_count() == 1:
                total.warn(so_far=True)
        return total
