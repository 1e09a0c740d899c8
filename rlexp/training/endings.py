"""Notes, in tensor code, the episodes that end while native code plays on."""

import torch
from torch import Tensor

_ENTRIES = 2**14

Episode = tuple[int, float, int]  # the step of this stretch that ended it, its return, its length


class Endings:
    out_of_users_reach = True  # so capture needn't watch it
    transient = ("totals", "lengths", "row", "has_any", "views")  # it is empty at a checkpoint

    def __init__(self, envs: int) -> None:
        self.room = max(_ENTRIES // envs, 1)  # it must be read at least this often
        self.totals = torch.zeros(self.room, envs, dtype=torch.float64)
        self.lengths = torch.zeros(self.room, envs, dtype=torch.int64)  # 0 where none ended
        self.row, self.has_any = torch.zeros(1, dtype=torch.int64), torch.tensor(False)
        self.views = [t.numpy() for t in (self.totals, self.lengths, self.row, self.has_any)]

    def add(self, end: Tensor, total: Tensor, length: Tensor) -> None:
        self.totals[self.row], self.lengths[self.row] = total[None], (length * end)[None]
        self.row.add_(1)
        self.has_any.logical_or_(end.any())

    def take(self, steps: int) -> list[Episode]:
        totals, lengths, row, has_any = self.views
        row[0] = 0
        if not has_any:
            return []
        has_any[()] = False
        ended = lengths[:steps].nonzero()
        columns = ended[0] + 1, totals[ended], lengths[ended]
        return list(zip(*(column.tolist() for column in columns), strict=True))
